"""Options and included files as inputs. `test_programs.py` checks some of the same against the driver."""

import os
from pathlib import Path

import pyopencl
import pytest

from jitscope.buildcache.manifest import UntrackableError
from jitscope.frameworks.pyopencl.caching import options
from jitscope.frameworks.pyopencl.caching.includes import Includes


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def inputs(source, option_text=""):
    return Includes(source.encode(), *options.parse(option_text)).manifest


@pytest.mark.parametrize(
    "source",
    [
        '#include "a.h"',
        "#include<a.h>",
        '\ufeff#include "a.h"',
        'int x;\r#include "a.h" // why\r',
        '  #  include /* why */ "a.h"',
        '/* one\ntwo */ #/**/include "a.h"',
        '#inc\\\nlude "a\\\r\n.h"',
        '%:include "a.h"',
        '#import "a.h"',
        "#include_next <a.h>",
        '#if 0\nit\'s /* no comment\n#endif\n#include "a.h"\n/* */',
        'constant char s[] = "/*";\n#include "a.h"\n/* */',
        '#if __has_include("b.h") || __has_include( <a.h> )\n#endif',
    ],
)
def test_each_spelling_of_an_include_is_followed(source):
    absent = inputs(source)
    write("a.h", "1")
    first = inputs(source)
    write("a.h", "2")
    assert absent != first != inputs(source)


def test_comments_include_nothing():
    assert inputs('// #include NAME at __DATE__\n/*\n#include "a.h"\n*/') == {}


def test_a_header_is_searched_beside_the_one_that_includes_it_and_cycles_end():
    write("lib/sub/a.h", '#include "b.h"')
    write("lib/sub/b.h", '#include "../sub/a.h"\n1')
    before = inputs("#include <sub/a.h>", "-I lib")
    write("lib/sub/b.h", '#include "../sub/a.h"\n2')
    after = inputs("#include <sub/a.h>", "-I lib")
    assert [label for label in before if before[label] != after[label]] == ["#include b.h"]


@pytest.mark.parametrize("hiding", ["a.h", "first/a.h"])
def test_a_new_file_that_may_hide_a_header_counts(hiding):
    write("second/a.h", "1")
    before = inputs('#include "a.h"', "-Ifirst -I second")
    write(hiding, "2")
    assert inputs('#include "a.h"', "-Ifirst -I second") != before


def test_the_order_of_folders_counts_where_they_offer_different_files():
    write("one/a.h", "1")
    assert inputs("#include <a.h>", "-Ione -Itwo") == inputs("#include <a.h>", "-Itwo -Ione")
    write("two/a.h", "2")
    assert inputs("#include <a.h>", "-Ione -Itwo") != inputs("#include <a.h>", "-Itwo -Ione")


def test_where_a_header_lies_does_not_count(monkeypatch):
    write("here/a.h", "1")
    write("some where/a.h", "1")
    moved = inputs('#include "a.h"', '-I "some where"')
    assert inputs('#include "a.h"', "-I here") == moved
    monkeypatch.chdir("here")
    assert inputs('#include "a.h"', f"-I {os.getcwd()}") == moved


def test_pyopencls_own_headers_can_all_be_tracked():
    folder = Path(pyopencl.__file__).with_name("cl")
    for header in [*folder.rglob("*.h"), *folder.rglob("*.cl")]:
        name = header.relative_to(folder)
        assert f"#include {name}" in inputs(f"#include <{name}>", f'-I "{folder}"')


@pytest.mark.parametrize(
    ("source", "option_text", "reason"),
    [
        ("#include NAME", "-DNAME=<a.h>", "through a macro"),
        ("#define HAS(x) __has_include(x)", "", "through a macro"),
        ("constant char day[] = __DATE__;", "", "`__DATE__`"),
        ("", "-D NOW=__TIME__", "`__TIME__`"),
        ('#include "stamped.h"', "", "`__FILE__`"),
        ('#embed "table.bin"', "", "embeds a file"),
        ('??=include "a.h"', "", "trigraph"),
        ('#include "pipe"', "", "not a plain file"),
        ("", "-include a.h", "the option `-include`"),
        ("", "@more", "the option `@more`"),
        ("", "-Wp,-include,a.h", "the option `-Wp,"),
        ("", "-g", "paths of this build"),
        ("", "-I", "drivers differ"),
    ],
)
def test_what_cannot_be_resolved_is_refused(source, option_text, reason):
    write("stamped.h", "#define WHERE __FILE__")
    os.mkfifo("pipe")
    with pytest.raises(UntrackableError, match=reason):
        inputs(source, option_text)


def test_options_keep_their_order_and_lose_their_folders():
    parsed = options.parse('-D A=1 -I /x -cl-std=CL1.2 -DB="c d" -I"/y z" -UA -Werror')
    assert parsed.flags == ["-DA=1", "-cl-std=CL1.2", '-DB="c d"', "-UA", "-Werror"]
    assert parsed.folders == ["/x", "/y z"]
