"""The server takes a request's bearer token as its user's id."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization):
    if not authorization:
        raise Auth.exceptions.HTTPException(status_code=401)
    return {"identity": authorization.removeprefix("Bearer ")}
