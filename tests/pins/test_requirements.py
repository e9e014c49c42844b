import pytest

from modelnb.errors import InputError
from modelnb.pins.requirements import line_for, parse_pin, parse_requirement, parse_requires_python

NEVER = [
    "",
    "-r other.txt",
    "--index-url=http://host.invalid",
    "a==1\n--no-index",
    "a==1 --hash=sha256:00",
    "a @ https://me:secret@host.invalid/a.whl",
    "git+https://me:secret@host.invalid/a",
    "./a",
    "a-1.0-py3-none-any.whl",
    "a===${HOME}",
    "a==1; os_name ~= 'posix'",
    "a==1; " + "(" * 1000,
]


@pytest.mark.parametrize("text", NEVER)
def test_urls_paths_and_options_are_refused(text):
    for check in (parse_pin, parse_requirement):
        with pytest.raises(InputError) as caught:
            check(text)
        assert "secret" not in caught.value.message


@pytest.mark.parametrize("text", ["a", "a>=1", "a==1.*", "a[b]==1", "a==1,<2"])
def test_a_pin_is_one_exact_version(text):
    with pytest.raises(InputError, match="name==version"):
        parse_pin(text)


def test_only_parsed_parts_go_to_uv():
    assert str(parse_pin("Zope.Interface == 1!2.0rc1 ; os_name != ' --no-index'")) == "zope-interface==1!2.0rc1"
    assert line_for(parse_requirement("A.b[X_y, c] >= 1 ; os_name != '${HOME}'")) == "a-b[c,x-y]>=1"


@pytest.mark.parametrize("text", ["3.11", "/bin/python", "--system", "===/bin/python"])
def test_requires_python_is_a_version_range(text):
    with pytest.raises(InputError, match="requires-python"):
        parse_requires_python(text)
