"""An MCP server on standard input and output. It speaks the protocol itself, since `mcp` 1 and 2 name theirs apart."""

import json
import sys


def answer(method, params):
    if method == "initialize":
        server = {"name": "files", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("read", "fail", "wipe")]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": f"ran {params['name']}"}], "isError": params["name"] == "fail"}
    return None


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params"))
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
