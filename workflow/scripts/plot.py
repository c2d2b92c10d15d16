"""Draws one figure in each of its formats, with its caption."""

from job import running_job

with running_job() as job:
    job.follow_reads()

    import os
    from importlib import import_module

    os.environ["MPLBACKEND"] = "agg"  # A user's plot may use pyplot, and a job has no screen.

    from learnbounds.plots.drawing import draw, restyled
    from learnbounds.plots.home import shorten_home
    from learnbounds.plots.options import FigureOptions
    from learnbounds.plots.style import paper_style, save
    from learnbounds.store import layout, products
    from learnbounds.store.opening import opened
    from learnbounds.support.errors import InputError

    name = job.spec["name"]
    dataset = job.spec["dataset"]
    studies = job.studies()
    options = FigureOptions.parse(job.spec["options"])
    with (
        opened(job.located(job.spec["cubes"])) as cubes,
        paper_style(),
        products.building(job.output) as folder,
    ):
        try:
            if dataset:
                module = import_module(job.spec["module"])
                drawing = restyled(module.draw(dataset, cubes[dataset]), options)
            else:
                plot = job.spec["plot"]
                drawing = draw([(studies[sweep], cubes[sweep]) for sweep in cubes], plot, options)
        except InputError as error:
            raise InputError(f"plots.{name}: {error}") from None
        shorten_home(drawing.figure)
        for file_format in dict.fromkeys(["png", *options.formats]):  # The report needs a PNG.
            path = products.new_file(folder, layout.plot(name, file_format))
            save(drawing.figure, path, options.dpi)
        (folder / products.CAPTION).write_text(drawing.caption, encoding="utf-8")
