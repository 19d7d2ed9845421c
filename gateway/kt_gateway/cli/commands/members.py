"""`kt-gateway members`, `admin-password` and `audit`."""

import sys
from functools import partial
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, listing_group, report

commands = typer.Typer()
members = listing_group(
    commands,
    "members",
    "Invite people to Studio, list, remove or erase them, and manage their API tokens.",
)

Name = Annotated[str, typer.Argument(help="The name that they sign in with.")]


@members.command("list")
def list_members(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the members, and the open invitations."""
    report(config, reports.members.listing, as_json)


@members.command()
def invite(
    name: Name,
    again: Annotated[
        bool, typer.Option("--again", help="They have joined before, and need a new password.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Print a link with which someone chooses a password and joins."""
    report(config, partial(reports.members.invite, name, again), as_json)


@members.command()
def remove(name: Name, config: ConfigFile = None) -> None:
    """End a member's sign-ins and tokens, or withdraw an invitation. Their sessions stay."""
    report(config, partial(reports.members.remove, name))


@members.command()
def withdraw(name: Name, config: ConfigFile = None) -> None:
    """Void someone's link, for joining or for a new password. A member stays one."""
    report(config, partial(reports.members.withdraw, name))


@members.command()
def erase(
    name: Name,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    config: ConfigFile = None,
) -> None:
    """Erase a removed member's sessions, notes, files and schedules, as `/erase` does."""
    if not yes:
        typer.confirm(f"Erase {name} for good, with any accounts that they linked?", abort=True)
    report(config, partial(reports.members.erase, name))


@members.command()
def tokens(
    name: Name,
    add: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Make one, and print it.")
    ] = None,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="End this one.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List a member's API tokens, make one or revoke one."""
    if add is not None and revoke is not None:
        raise typer.BadParameter("give --add or --revoke, and not both")
    if add is not None:
        report(config, partial(reports.members.add_token, name, add), as_json)
    elif revoke is not None:
        report(config, partial(reports.members.revoke_token, name, revoke), as_json)
    else:
        report(config, partial(reports.members.tokens, name), as_json)


@commands.command("admin-password")
def admin_password(
    remove: Annotated[bool, typer.Option("--remove", help="Ask for none any more.")] = False,
    config: ConfigFile = None,
) -> None:
    """Set the password that changes over HTTP need. It is asked for, or read from a pipe."""
    password = None if remove else _read_password()
    report(config, partial(reports.members.set_admin_password, password))


@commands.command()
def audit(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")] = 50,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the latest sign-ins and changes."""
    report(config, partial(reports.members.audit, limit), as_json)


def _read_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Admin password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().removeprefix("\ufeff")
