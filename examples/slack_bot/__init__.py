"""A Slack bot that several people steer at once, with an audit log of who told it to do what."""
