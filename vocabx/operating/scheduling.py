"""Serve a flow on a schedule."""

import re
from typing import Annotated, Any

import typer

from vocabx.common.errors import VocabxError, plain_errors
from vocabx.common.processes import ending_with
from vocabx.operating.flows import pipeline

START_SERVER = "run `prefect server start --host 127.0.0.1`, and set PREFECT_API_URL=http://127.0.0.1:4200/api"


def serve(flow: Any, name: str, cron: str, **parameters: str) -> None:
    """Until interrupted. A run that falls due while another is under way is cancelled, not queued."""
    # Only now, since `flows` turns Prefect's usage reports off before it is imported.
    from prefect import get_client
    from prefect.client.schemas.objects import ConcurrencyLimitConfig
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.settings import get_current_settings
    from prefect.types.entrypoint import EntrypointType

    try:
        CronSchedule(cron=cron)
    except ValueError:
        raise VocabxError(f'--cron {cron} is not a schedule; quote five fields in UTC, as in "0 3 * * 1"') from None
    address = get_current_settings().api.url
    if not address:
        raise VocabxError(f"a schedule needs a Prefect server; {START_SERVER}")
    with get_client(sync_client=True) as client:
        if client.api_healthcheck():
            raise VocabxError(f"no Prefect server answers at {address}; {START_SERVER}")
    with ending_with():  # or a run would go on, and might promote, after its schedule was killed
        flow.serve(
            name=re.sub(r"[^\w.-]+", "-", name),
            cron=cron,
            parameters=parameters,
            global_limit=ConcurrencyLimitConfig(limit=1, collision_strategy="CANCEL_NEW"),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def pipeline_command() -> None:
    """The command line of a project's `flows/pipeline.py`."""

    def main(cron: Annotated[str | None, typer.Option(help="Serve the flow on this schedule.")] = None) -> None:
        with plain_errors():
            if cron:
                serve(pipeline, "scheduled", cron)
            else:
                print(pipeline())

    typer.run(main)
