"""Every result to one HTML page."""

from vocabx.common.files import write_text
from vocabx.report.page import render_page
from vocabx.stages.project import Project


def run(project: Project) -> None:
    write_text(project.layout.page, render_page(project.params, project.layout))
