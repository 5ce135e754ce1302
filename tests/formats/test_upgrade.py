"""An earlier project's files follow the template, whatever that says, and its user's edits stay."""

import shutil

import pytest

from tests.commands import command
from tests.formats.frozen import FORMATS, thaw
from vocabx.common.errors import VocabxError
from vocabx.config.layout import Layout
from vocabx.config.settings import editing, load_params, read_yaml, written_settings
from vocabx.operating import template
from vocabx.operating import upgrade as upgrading
from vocabx.operating.template import TEMPLATE, template_files
from vocabx.operating.upgrade import upgrade

USERS_STAGE = """\
  # Our own check.
  audit:
    cmd: python audit.py
    deps: [models/adapted]
    params: [select.new_tokens]

plots:"""


@pytest.fixture
def layout(tmp_path):
    return Layout(thaw(5, tmp_path))


@pytest.fixture
def later_template(tmp_path, monkeypatch):
    folder = tmp_path / "template"
    for name in template_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / name, folder / name)
    for module in (template, upgrading):
        monkeypatch.setattr(module, "TEMPLATE", folder)
    return folder


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def assert_follows(project, folder):
    for name in template_files():
        if name.name == "dvc.yaml":
            pipeline = read_yaml(project / name, "safe")
            if "fingerprint" in pipeline["stages"]:
                assert pipeline["stages"]["fingerprint"].pop("deps") == ["data/logs"]  # which `init` adds
            wanted = read_yaml(folder / name, "safe")
            assert pipeline == wanted
            assert list(pipeline["stages"]) == list(wanted["stages"])
        elif name.name == ".gitignore":
            patterns = {line for line in (folder / name).read_text().splitlines() if not line.startswith("#")}
            assert patterns <= set((project / name).read_text().splitlines())
        else:
            assert (project / name).read_text() == (folder / name).read_text()


def texts(layout):
    project = layout.params.parent
    return [(project / name).read_bytes() for name in (*template_files(), "params.yaml")]


@pytest.mark.filterwarnings("error")  # such as of an anchor that is defined twice
@pytest.mark.parametrize("version", FORMATS)
def test_an_unedited_project_ends_as_a_new_one_starts(version, tmp_path, capsys):
    project = thaw(version, tmp_path)
    layout = Layout(project)
    old_pipeline = layout.pipeline.read_bytes()
    params = load_params(layout.params)
    upgrade(layout)
    assert_follows(project, TEMPLATE)
    assert load_params(layout.params) == params
    assert {"finetune.objective", "select.risk_weight"} <= written_settings(layout.params).keys()
    assert "kept your" not in capsys.readouterr().out
    assert (layout.locks / "before-format-6/dvc.yaml").read_bytes() == old_pipeline
    assert command("git", "ls-files", "--others", "stages", cwd=project).stdout == ""

    upgraded = texts(layout)
    upgrade(layout)
    assert texts(layout) == upgraded
    assert capsys.readouterr().out == ""


def test_it_follows_a_template_that_has_changed(layout, later_template, capsys):
    with editing(later_template / "dvc.yaml") as pipeline:
        stages = pipeline["stages"]
        del stages["budgets"]
        stages["polish"] = {"cmd": "python -m stages.polish", "deps": ["models/adapted"]}
        stages["teach"]["cmd"] = "python -m stages.teach --sharded"
        stages["teach"]["outs"] = [{"data/distill": {"persist": True}}]
        stages["mine"]["deps"].remove("data/splits")
        stages["mine"]["deps"].append("data/other")
    (later_template / "stages/budgets.py").rename(later_template / "stages/polish.py")
    (later_template / "stages/teach.py").write_text("# new\n")
    replace_in(later_template / ".gitignore", "/data/logs\n", "/data/logs\n/data/other\n")
    upgrade(layout)
    assert_follows(layout.params.parent, later_template)
    assert not (layout.params.parent / "stages/budgets.py").exists()
    said = capsys.readouterr().out
    for line in ("added the stage polish", "removed the stage budgets", "updated stages/teach.py", "/data/other"):
        assert line in said


def test_a_users_edits_stay(layout, later_template, capsys):
    project = layout.params.parent
    replace_in(layout.pipeline, "plots:", USERS_STAGE)
    replace_in(layout.pipeline, "cmd: python -m stages.teach", "cmd: nice python -m stages.teach  # at night")
    replace_in(layout.pipeline, "cmd: python -m stages.mine", "frozen: true\n    cmd: nice python -m stages.mine")
    replace_in(layout.pipeline, "params: [corpus, sample]", "params: [corpus, sample, {ours.yaml: [tenant]}]")
    replace_in(layout.pipeline, "      - stages/count.py\n", "      - stages/count.py\n      - notes.txt\n")
    replace_in(layout.pipeline, "outs: [data/counts]", "outs: [{data/counts: {push: false}}]")
    replace_in(layout.params, "select:", "# Agreed with the platform team.\nselect:")
    for name in ("stages/teach.py", ".gitignore"):
        (project / name).write_text((project / name).read_text() + "# ours")
    replace_in(later_template / "dvc.yaml", "stages.teach\n", "stages.teach --sharded\n")
    (later_template / "stages/teach.py").write_text("# new\n")
    replace_in(later_template / ".gitignore", "/data/logs\n", "/data/logs\n/data/other\n")

    upgrade(layout)
    stages = read_yaml(layout.pipeline, "safe")["stages"]
    assert stages["audit"] == {"cmd": "python audit.py", "deps": ["models/adapted"], "params": ["select.new_tokens"]}
    assert stages["teach"]["cmd"] == "nice python -m stages.teach"
    assert stages["mine"]["frozen"]
    assert stages["sample"]["params"] == [{"ours.yaml": ["tenant"]}]
    assert "notes.txt" in stages["count"]["deps"]
    assert stages["count"]["outs"] == [{"data/counts": {"push": False}}]
    assert "# Our own check." in layout.pipeline.read_text()
    assert "# at night" in layout.pipeline.read_text()
    assert "# Agreed with the platform team." in layout.params.read_text()
    assert (project / "stages/teach.py").read_text().endswith("# ours")
    assert "# ours\n" in (project / ".gitignore").read_text()
    kept = [line.partition("kept your ")[2] for line in capsys.readouterr().out.splitlines() if "kept your" in line]
    assert [line.partition(";")[0] for line in kept] == ["stages/teach.py", "stages.teach.cmd"]


def test_files_with_windows_line_ends_are_not_taken_for_edited(layout, later_template):
    for file in (layout.pipeline, layout.params, layout.params.parent / "stages/teach.py"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (later_template / "stages/teach.py").write_text("# new\n")
    params = load_params(layout.params)
    upgrade(layout)
    assert_follows(layout.params.parent, later_template)
    assert load_params(layout.params) == params


@pytest.mark.parametrize("name", ["params.yaml", "dvc.yaml"])
def test_one_old_file_that_git_brings_back_is_upgraded_again(layout, name):
    upgrade(layout)
    upgraded = texts(layout)
    command("git", "checkout", name, cwd=layout.params.parent).check_returncode()
    assert texts(layout) != upgraded
    upgrade(layout)
    assert texts(layout) == upgraded


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("params.yaml", "  prune:", "  prnue:", "did you mean select.prune"),
        ("params.yaml", "format: 5", "format: 7", "upgrade vocabx"),
        ("dvc.yaml", "    always_changed:", "    meta: {format: 7}\n    always_changed:", "upgrade vocabx"),
        ("dvc.yaml", "  fingerprint:", "  first:", "has no fingerprint stage"),
    ],
)
def test_a_project_that_cannot_be_read_is_left_as_it_is(layout, name, old, new, message):
    project = layout.params.parent
    replace_in(project / name, old, new)
    before = command("git", "diff", cwd=project).stdout
    with pytest.raises(VocabxError, match=message):
        upgrade(layout)
    assert command("git", "diff", cwd=project).stdout == before
