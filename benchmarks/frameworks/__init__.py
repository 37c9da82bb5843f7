"""Programs that time one agent bare, with Hansard and with its peers. Each prints seconds by name, as JSON."""

from tests.support.offline import forbid_outside_connections

forbid_outside_connections()
