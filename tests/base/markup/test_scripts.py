import gzip

import pytest

from loopback import answer, text
from spider_base.markup import scripts


def found(links):
    return [f"{kind} {href}" for kind, href in links]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('import{a}from"./a.js";import "/b.js";import "react"', ["script ./a.js", "script /b.js"]),
        ("export * from '../c.js'; x.from('./no.js')", ["script ../c.js"]),
        ('import(/* a */ `./d.js`); import("./e" + x); import(`./${f}.js`)', ["guess ./d.js"]),
        ("""a = "import('./s.js')" // import "./c.js"\n/* import "./m.js" */""", []),
        ("""a = /["'`]/g; b = c / d; import("./r.js"); e = f / g""", ["guess ./r.js"]),
        ('`import "./t.js" ${{a: `}"`}.a + import("./u.js")} "`; import "./v.js"', None),
        ('new Worker(new URL("w.js", import.meta.url)); new URL("/x", base)', ["guess w.js"]),
    ],
)
def test_imports_are_read_from_code_and_not_from_text(code, expected):
    expected = ["guess ./u.js", "script ./v.js"] if expected is None else expected
    assert found(scripts.script_links(code)) == expected


def test_vites_list_of_chunks_starts_at_the_sites_base():
    code = 'const __vite__mapDeps=(i,m,d=(m.f||(m.f=["assets/a.css","./b.js"])))=>i;import("x")'
    links = scripts.script_links(code, "http://a.test/app/assets/main.js")
    assert found(links) == ["guess http://a.test/app/assets/a.css", "guess ./b.js"]


@pytest.mark.parametrize(
    "piece", ["`${", "/[", '"\\', "import(/*", "=/", "from ", "__vite__mapDeps=[", "{", "new "]
)
def test_hostile_scripts_end(piece):
    assert found(scripts.script_links('import "./a.js";' + piece * 200_000)) == ["script ./a.js"]


def test_maps_manifests_and_playlists():
    table = '{"imports": {"a": "/a.js", "b/": "/b/"}, "scopes": {"/": {"c": "/c.js", "d": 1}}}'
    assert found(scripts.import_map_links(table)) == ["guess /a.js", "guess /c.js"]
    manifest = '{"icons": [{"src": "i"}, 1], "shortcuts": [{"icons": [{"src": "s"}]}]}'
    assert found(scripts.manifest_links(manifest)) == ["image i", "image s"]
    assert found(scripts.manifest_links("[" * 100_000)) == []
    playlist = '#EXTM3U\r\n#EXT-X-MAP:URI="init.mp4"\r\n#EXTINF:4,\r\np0.ts\r\n'
    assert found(scripts.playlist_links(playlist)) == ["asset init.mp4", "asset p0.ts"]


def test_a_snapshot_has_what_sveltekit_and_pagefind_load_on_demand(site, crawl):
    meta = b"pagefind_dcd\x81\x83jen_d582a38\x18X`\x81\x83aagsectionjen_73f7eea\x80"
    s = site({
        "/docs/a": '<script>{\nimport("../_app/immutable/entry/start.1.js")}</script>',
        "/_app/immutable/entry/start.1.js": text("import(`${base}pagefind.js`)"),
        "/pagefind/pagefind-entry.json": text('{"languages":{"en":{"hash":"en_1","wasm":"en"}}}'),
        "/pagefind/pagefind.en_1.pf_meta": answer(gzip.compress(meta), kind=None),
    })  # fmt: skip
    assert crawl(s.url + "docs/a", render="never").broken_links.total == 0
    parts = "fragment/en_d582a38.pf_fragment", "index/en_73f7eea.pf_index", "wasm.en.pagefind"
    assert {"/docs/a/__data.json", *(f"/pagefind/{part}" for part in parts)} <= set(s.asked)


def test_a_snapshot_has_doxygens_tree_and_search(site, crawl):
    files = {
        "/navtreedata.js": '[\n  [ "All", "a.html", "parts" ]\n];\nvar NAVTREEINDEX =\n["a","b"];',
        "/parts.js": 'var parts =\n[\n  [ "One", "a", "part_1" ],\n  [ "Two", "b", null ]\n];',
        "/search/searchdata.js": """{\n0: "abcdefghijk",\n1: "a"\n};
            var indexSectionNames =\n{\n0: "all",\n1: "files"\n}""",
    }
    page = "Text<script src=navtreedata.js></script><script src=search/searchdata.js></script>"
    s = site({"/": page} | {path: text(code) for path, code in files.items()})
    assert not crawl(s.url, render="never").broken_links.total
    wanted = {"/part_1.js", "/navtreeindex1.js", "/search/all_a.js", "/search/files_0.html"}
    assert wanted <= {*s.asked} and not {"/navtreeindex2.js", "/search/all_b.js"} & {*s.asked}
