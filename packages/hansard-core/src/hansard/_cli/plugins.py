"""hansard plugins"""

import argparse
import warnings

from hansard._cli.output import add_output_options, print_json, style_of
from hansard._plugins import PluginInfo, plugins
from hansard._views.terminal import Style, safe

configure = add_output_options


def run(options: argparse.Namespace) -> int:
    with warnings.catch_warnings(action="ignore"):  # each problem is printed with its plugin
        found = plugins()
    if options.json:
        print_json(
            {"plugins": [info._asdict() | {"adapter": info.adapter and info.adapter._asdict()} for info in found]}
        )
    else:
        print("\n".join(_line(info, style_of(options)) for info in found) or "no plugins are installed")
    return int(any(info.problem for info in found))


def _line(info: PluginInfo, style: Style) -> str:
    offers = [f"export --format {name}" for name in info.formats]
    if info.adapter:
        offers.insert(0, f"adapter for {info.adapter.framework} {info.adapter.framework_version or ''}".strip())
    health = style.paint(safe(f"problem: {info.problem}"), "red") if info.problem else style.paint("ok", "green")
    return f"{safe(info.name):12} {safe(', '.join(offers or info.hooks)):40} {health}"
