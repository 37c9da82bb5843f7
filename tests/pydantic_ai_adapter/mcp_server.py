"""An MCP server with one tool, on standard input and output."""

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # its name before mcp 2
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("arithmetic")


@server.tool()
def divide(by: int) -> float:
    return 10 / by


server.run()
