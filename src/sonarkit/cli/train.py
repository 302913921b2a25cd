"""`sonarkit train`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from sonarkit.errors import OptionError

train = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

_OUTPUT = typer.Option("--output", "-o", help="The .onnx file to write.")
Output = Annotated[Path, _OUTPUT]
Seed = Annotated[int, typer.Option(min=0, help="The shipped weights have seed 0.")]
Steps = Annotated[int | None, typer.Option(min=1, help="Default: the recipe's own.")]
Checkpoint = Annotated[
    Path | None, typer.Option(help="A .npz file that saves progress; run again to go on from it.")
]

_RECIPES = {
    "despeckler": ("despeckler.recipe", "Make the default despeckler's network."),
    "dense": ("dense", "Make the default matcher's network."),
    "patches": ("patches", "Make phase-cnn's 2-channel network."),
    "segmenter": ("segmenter", "Make the segmenter's network."),
}


@train.callback(invoke_without_command=True)
def _despeckler_by_default(
    context: typer.Context,
    output: Annotated[Path | None, _OUTPUT] = None,
    seed: Seed = 0,
    steps: Steps = None,
    checkpoint: Checkpoint = None,
) -> None:
    """Make network weights on the CPU; with no command, the despeckler's. Needs the train extra."""
    if command := context.invoked_subcommand:
        if output or seed or steps or checkpoint:
            raise OptionError(f"options before {command} would be ignored; put them after it")
    elif output is None:
        raise OptionError("train needs a file to write; name one with -o")
    else:
        _recipe_command("despeckler")(output, seed, steps, checkpoint)


def _recipe_command(kind: str) -> Callable[..., None]:
    def command(
        output: Output, seed: Seed = 0, steps: Steps = None, checkpoint: Checkpoint = None
    ) -> None:
        recipe = import_module(f"sonarkit.training.{_RECIPES[kind][0]}")
        _check_destination(output, ".onnx")
        if checkpoint:
            _check_destination(checkpoint, ".npz")
        recipe.train(output, checkpoint=checkpoint, **_given(seed, steps))
        print(output)

    return command


for _kind, (_, _summary) in _RECIPES.items():
    train.command(_kind, help=_summary)(_recipe_command(_kind))


@train.command()
def adapt(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="One sonar's images or logs, or folders of them.", readable=False),
    ],
    output: Output,
    seed: Seed = 0,
    steps: Steps = None,
) -> None:
    """Adapt the despeckler to your own noisy images."""
    from sonarkit.despeckling.batch import find_sources
    from sonarkit.training.despeckler import adaptation

    _check_destination(output, ".onnx")
    result = adaptation.adapt(find_sources(inputs), output, **_given(seed, steps))
    print(f"Error on held-out pings: {result.shipped:.4f} shipped, {result.adapted:.4f} adapted")
    if result.helped:
        print(f"Adapting helped; pass {output} to sonarkit despeckle --weights")
    else:
        print(f"Adapting did not help, so {output} holds the shipped weights")


@train.command()
def fit_pairs(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="A B [A B]...", help="Pairs, each on one grid.", readable=False),
    ],
    output: Output,
    seed: Seed = 0,
    steps: Steps = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights, as the paper does.")
    ] = False,
    nodata: Annotated[float | None, typer.Option(help="A value that means no data.")] = None,
) -> None:
    """Fit phase-cnn's network on pairs that are already aligned."""
    from sonarkit.io import read
    from sonarkit.io.output import refuse_overwrite
    from sonarkit.training import patch_fitting

    if len(images) % 2:
        raise OptionError(f"{images[-1]} has no partner; name the images two by two")
    _check_destination(output, ".onnx")
    refuse_overwrite([output], images)
    pairs = [(read(a), read(b)) for a, b in zip(images[::2], images[1::2], strict=True)]
    fit = patch_fitting.fit_pairs(
        pairs, output, from_scratch=from_scratch, nodata=nodata, **_given(seed, steps)
    )
    print(
        f"Patch pairs classed rightly: training {fit.training:.1%}, validation "
        f"{fit.validation:.1%}, test {fit.test:.1%} (before fitting {fit.test_before:.1%})"
    )
    print(output)


def _given(seed: int, steps: int | None) -> dict[str, Any]:
    return {"seed": seed} if steps is None else {"seed": seed, "steps": steps}


def _check_destination(path: Path, suffix: str) -> None:
    """Find out now, and not after an hour's work, that `path` cannot be written."""
    from tempfile import TemporaryFile

    if path.suffix.lower() != suffix or path.is_dir():
        raise OptionError(f"{path} is no {suffix} file; name one to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=path.parent).close()
