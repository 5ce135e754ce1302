"""Every result to one HTML page."""

from vocabx.common.files import replacing
from vocabx.report.page import render_page
from vocabx.stages.project import Project


def run(project: Project) -> None:
    page = render_page(project.params, project.layout)
    with replacing(project.layout.page) as temporary:
        temporary.write_text(page, encoding="utf-8")
