"""`sonarkit despeckle`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sonarkit.cli._log_options import Frequency
from sonarkit.cli._terminal import describe_fault, printable, tell
from sonarkit.errors import InputError


def despeckle(
    inputs: Annotated[
        list[Path], typer.Argument(help="Images, logs, or folders of them.", readable=False)
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="A .png, .tif or .npy file; a folder for many inputs."),
    ],
    method: Annotated[str, typer.Option(help="learned, abu-diamant, nlmsf or cof.")] = "learned",
    strength: Annotated[
        float | None, typer.Option(help="From 0, which changes nothing, to 4. Default: 1.")
    ] = None,
    picture: Annotated[
        Path | None,
        typer.Option(help="Also draw before and after: a .png file, or a folder for many inputs."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="png|tif|npy", help="Of results in a folder. Default: the input's."),
    ] = None,
    inverted: Annotated[
        bool | None,
        typer.Option(
            "--inverted/--not-inverted",
            help="Whether shadows are white. Default: told from the speckle.",
            show_default=False,
        ),
    ] = None,
    frequency: Frequency = None,
    weights: Annotated[
        Path | None, typer.Option(help="learned: a network made by sonarkit train.")
    ] = None,
    decision_map: Annotated[
        Path | None,
        typer.Option(help="abu-diamant: also write where the shadow's model won, in black."),
    ] = None,
    block_size: Annotated[
        int | None, typer.Option(metavar="PX", help="abu-diamant: a block's side. Default: 15.")
    ] = None,
    patch_radius: Annotated[
        int | None, typer.Option(metavar="PX", help="abu-diamant, nlmsf: alpha. Default: 1.")
    ] = None,
    search_radius: Annotated[
        int | None,
        typer.Option(metavar="PX", help="abu-diamant, nlmsf, cof: M. Default: 3, or 7 for cof."),
    ] = None,
    gamma: Annotated[
        float | None,
        typer.Option(help="abu-diamant, nlmsf: how noise grows with level, 0 to 1. Default: 0.5."),
    ] = None,
    mu_1: Annotated[
        float | None,
        typer.Option(help="abu-diamant, nlmsf: least ratio of two patches' means. Default: 0.6."),
    ] = None,
    levels: Annotated[
        int | None, typer.Option(help="cof: grey levels that are told apart. Default: 32.")
    ] = None,
) -> None:
    """Remove speckle from images and logs. A bad file is reported, and the rest go on."""
    from sonarkit.despeckling.batch import Job, plan_jobs, run_jobs
    from sonarkit.despeckling.files import check_request, despeckle_file
    from sonarkit.progress import counted
    from sonarkit.report.pictures import before_and_after, check_picture_path, save_picture

    given: dict[str, Any] = {
        "strength": strength,
        "inverted": inverted,
        "weights": weights,
        "block_px": block_size,
        "patch_radius_px": patch_radius,
        "search_radius_px": search_radius,
        "gamma": gamma,
        "mu_1": mu_1,
        "levels": levels,
    }
    options = {name: value for name, value in given.items() if value is not None}
    check_request(method, decision_map is not None, **options)
    suffix = format and f".{format.lower().lstrip('.')}"
    jobs = plan_jobs(inputs, output, picture=picture, decision_map=decision_map, suffix=suffix)
    if jobs[0].picture:
        check_picture_path(jobs[0].picture)

    def attempt(job: Job) -> tuple[Job, str | None]:
        try:
            preview = despeckle_file(
                job.source,
                job.output,
                method=method,
                decision_map=job.decision_map,
                frequency_khz=frequency,
                **options,
            )
        except InputError as error:
            return job, str(error)
        except OSError as error:
            if error.filename != str(job.source):
                raise  # A fault of the output would only repeat for every file.
            return job, describe_fault(error)
        if job.picture:
            save_picture(before_and_after(preview.before, preview.after), job.picture)
        return job, None

    failed = False
    for job, fault in counted(run_jobs(attempt, jobs), "Files" if jobs[1:] else None, len(jobs)):
        if fault:
            tell(f"error: {fault}")
            failed = True
        else:
            print(printable(f"{job.source} -> {job.output}"), flush=True)
    if failed:
        raise typer.Exit(1)
