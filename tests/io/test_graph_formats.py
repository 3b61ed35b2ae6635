import json
import os
import subprocess
import warnings

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx

TEXT_SUFFIXES = [".dagitty", ".dot", ".csv", ".tsv"]


@pytest.fixture
def read_text_graph(tmp_path):
    def load_text(text, encoding="utf-8"):
        (path := tmp_path / "graph.txt").write_bytes(text.encode(encoding))
        return gbnx.load(path)

    return load_text


def format_edges(G):
    """Return compelled arcs as "ab", and open ones as "a-b" with sorted endpoints."""
    marks = G.edges(data="compelled", default=True)
    return {u + v if compelled else "-".join(sorted((u, v))) for u, v, compelled in marks}


@pytest.mark.parametrize(
    "text",
    [
        'dag {\nbb="0,0,1,1"\na [pos="1,-2"]\nb\nc\nd\nz\na -> c\nb -> c\nc -> d [pos="1,1"]\n}',
        "# mine\ndag G { {a b} -> c -> d; z } // done",
        "d <- c <- {a, b} /* and */ z",
        "/* <mine> */ strict digraph G { rankdir=LR; {a b} -> c:n -> d; z; z -> a [style=invis] }",
        "digraph { subgraph cluster_0 { a; b; z } a -> c; b -> c; edge [dir=back]; d -> c }",
        "digraph { 0 [label=a] 1 [label=b] 2 [label=c] 3 [label=d] 4 [label=z] {0 1} -> 2 -> 3 }",
        "from,to\na,c\nb,c\nc,d\nz,\n",
        '"","from","to"\n"1","a","c"\n"2","b","c"\n"3","c","d"\n"4","z",""',
        "sep=;\nChild ; PARENT;weight\nc;a;0,5\nc ; b;1\n\nd;c;2\n;z;\n;;\n",
        "# arcs\nSource\tTarget\na\tc\nb\tc\nc\td\nz\t",
        '[{"from": "a", "to": "c"}, {"from": "b", "to": "c"}, {"from": "c", "to": "d"},'
        '{"from": "z", "to": null}]',
        "Graph Nodes:\na;b;c;d;z\n\nGraph Edges:\n1. a --> c dd nl\n2. c <-- b\n"
        "3. c --> d [c --> d]:0.9;\n\nGraph Attributes:\nScore: 1",
        "[a][b][z]\n[c|a:b]\n[d|c]\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_format_gives_the_same_graph(read_text_graph, text, encoding):
    G = read_text_graph(text if encoding == "utf-8" else text.replace("\n", "\r\n"), encoding)
    assert sorted(G) == list("abcdz") and format_edges(G) == {"ac", "bc", "cd"}
    assert not any("weight" in arc for arc in G.edges.values())


def test_workbook_and_windows_1252_edge_lists(tmp_path, read_text_graph):
    table = pd.DataFrame({"From": ["größe", "a", "z"], "To": ["a", "b", None]})
    table.to_excel(tmp_path / "arcs.xlsx", index=False)
    with pytest.warns(gbnx.GbnxWarning, match="read as Windows-1252"):
        from_text = read_text_graph(table.to_csv(index=False), "cp1252")
    for G in gbnx.load(tmp_path / "arcs.xlsx"), from_text:
        assert list(G) == ["größe", "a", "b", "z"] and format_edges(G) == {"größea", "ab"}


def test_dagitty_attributes_and_names(read_text_graph):
    G = read_text_graph(
        'dag { "a \\"b\\"" [e,pos="1,-2.5",label="A b"] 身長 [outcome] आयु [unobserved] }'
    )
    assert dict(G.nodes) == {
        'a "b"': {"exposure": True, "label": "A b", "x": 1.0, "y": -2.5},
        "身長": {"outcome": True},
        "आयु": {"latent": True},
    }


@pytest.mark.parametrize(
    "text",
    [
        "dag { a <-> b  b <-> a  b -> c }",
        "digraph { a -> b [dir=both]; b -> c }",
        "digraph { a <-> b  b -> c }",
        "from,to,type\na,b,<->\nb,c,->",
        "Graph Nodes:\na,b,c\nGraph Edges:\n1. a <-> b\n2. b --> c",
        "Graph Nodes:\na;b;c;(U_a_b)\nGraph Edges:\n1. U_a_b --> a\n2. U_a_b --> b\n3. b --> c",
    ],
)
def test_a_bidirected_edge_is_a_latent_cause(read_text_graph, tmp_path, text):
    G = read_text_graph(text)
    assert set(G.edges) == {("U_a_b", "a"), ("U_a_b", "b"), ("b", "c")}
    assert nx.get_node_attributes(G, "latent") == {"U_a_b": True}
    gbnx.save(G, path := tmp_path / "g.dagitty")
    assert path.read_text() == "dag {\na\nb\nc\nb -> c\na <-> b\n}\n"


@pytest.mark.parametrize(
    "text",
    [
        "dag { x [e] k [s] x -> k <- y }",
        "digraph { x [exposure] k [selected] x -> k; y -> k }",
        "Graph Nodes:\nx;y;[k]\n\nGraph Edges:\n1. x --> k\n2. y --> k",
    ],
)
def test_selection_nodes(read_text_graph, text):
    G = read_text_graph(text)
    assert G.nodes["k"] == {"selected": True} and format_edges(G) == {"xk", "yk"}


def test_a_dagitty_digraph_keeps_its_confounder(read_text_graph):
    assert set(read_text_graph("digraph { a -> b a <-> b }").edges) == {
        ("a", "b"),
        ("U_a_b", "a"),
        ("U_a_b", "b"),
    }


def test_dagitty_syntax_in_a_dot_string_or_comment_is_ignored(read_text_graph):
    G = read_text_graph('digraph { node [shape=box]; a [label="x <-> [e]"]; a -> b // b <- a\n}')
    assert dict(G.nodes) == {"a": {"label": "x <-> [e]"}, "b": {}}


def build_yed_file(labels, edges):
    """Return yEd's GraphML for nodes in one group, and edges (source, target, *arrowheads)."""
    nodes = "".join(
        f'<node id="n0::n{i}"><data key="d0"><y:ShapeNode><y:NodeLabel>{label}<y:LabelModel/>'
        "</y:NodeLabel></y:ShapeNode></data></node>"
        for i, label in enumerate(labels)
    )
    edge = (
        '<edge source="n0::n{}" target="n0::n{}"><data key="d1"><y:PolyLineEdge>'
        '<y:Arrows source="{}" target="{}"/></y:PolyLineEdge></data></edge>'
    )
    return (
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" '
        'xmlns:y="http://www.yworks.com/xml/graphml"><graph edgedefault="directed">'
        f'<node id="n0" yfiles.foldertype="group"><graph>{nodes}</graph></node>'
        f"{''.join(edge.format(*fields) for fields in edges)}</graph></graphml>"
    )


def test_yed_labels_and_arrowheads(read_text_graph):
    edges = [(0, 1, "none", "standard"), (2, 1, "delta", "none"), (2, 3, "none", "none")]
    G = read_text_graph(build_yed_file(["a", "b", "c", "d\ne"], edges))
    assert list(G) == ["a", "b", "c", "d e"] and format_edges(G) == {"ab", "bc", "c-d e"}
    with pytest.raises(ValueError, match="two nodes have the label 'a'"):
        read_text_graph(build_yed_file("aa", []))


def test_a_latent_cause_gets_an_unused_name(read_text_graph):
    G = read_text_graph("dag { a <-> b  U_a_b }")
    assert nx.get_node_attributes(G, "latent") == {"U_a_b_": True} and not G.degree["U_a_b"]


@pytest.mark.parametrize(
    "text",
    [
        "pdag { a -- b  c -- b }",
        "graph { a -- b; c -- b }",
        "digraph { edge [dir=none]; a -> b; c -> b }",
        "from,to\na,b\nc,b\nb,a\nb,c",
        "Graph Nodes:\na;b;c\nGraph Edges:\n1. a --- b\n2. c --- b",
    ],
)
def test_undirected_edges_make_no_collider(read_text_graph, text):
    G = read_text_graph(text)
    assert format_edges(G) == {"a-b", "b-c"} and G.in_degree["b"] < 2


def test_an_unavoidable_collider_is_named(read_text_graph):
    with pytest.warns(gbnx.GbnxWarning, match="collider at"):
        assert nx.is_directed_acyclic_graph(read_text_graph("pdag { a -- b -- c -- d -- a }"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag {\na ->\n}", "line 3, expected a node, but found '}'"),
        ("dag {\na -> b\n", "line 2.*'{' of line 1"),
        ("dag {\na -> b }\nb -> c", "line 3.*end of the graph"),
        ('dag {\n"a -> b\n}', "line 2, a quote"),
        ("dag {\na → b }", "line 2, '→'"),
        ("age -> stroke\nblood pressure -> stroke", "line 2, 'blood' has no edge"),
        ("name,direction,to\nx,->,y", "line 1, 'name' has no edge"),
        ("dag {\nlow-fat -> b }", "line 2, '-'"),
        ('dag {\na [pos="x"] }', "line 2, the position"),
        ("pag {\n\na @-> b }", "line 3.*circle"),
        ("mag { a -- b }", "selection"),
        ("dag { a -> b -> c -> a }", "cycle, 'a' -> 'b' -> 'c' -> 'a'"),
        ("dag { a -> b\nb -> a }", "line 2.*cycle"),
        ("digraph {\na ->\n; }", "line 3"),
        ("digraph {\n2x -> b }", "line 2"),
        ("digraph { a -> b }\nb -> c }", "line 2, text follows"),
        ("digraph { a -> b [dir=both, arrowtail=odot] }", "circle"),
        ("from,to\na,b\nb,c,d", "line 3, there are 3 cells"),
        ("from,to\na,b\nb;c", "line 3, an end"),
        ('# arcs\nfrom,to\n"a,b\nb,c', "line 3, a quote"),
        ("from,to\na,a", "line 2.*itself"),
        ("from,to,strength,direction\na,b,0.1,0.5\nb,a,0.1,0.5", "gbnx.average"),
        ("from,to,status\na,b,same\nb,c,extra", "comparison"),
        ("a,b\nb,c", "'from' and 'to'"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a o-> b", "line 5.*circle"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a --> c", "line 5, 'c' is not listed"),
        ("Graph Nodes:\na;b\n\nGraph Edges:\n1. a => b", "line 5"),
        ("[a]\n[b|a\n", "line 2"),
        ('{"nodes": [{"name": "a"}], "edgesSet": []}', "Tetrad's JSON"),
        ("/knowledge\naddtemporal\n\n1 a\n2 b\n\nforbiddirect\n", "Tetrad's knowledge file"),
        ("\n".join(nx.generate_gml(nx.DiGraph(["ab"], name="a -> b"))), "it is GML"),
        ('Creator "igraph"\nVersion 1\ngraph\n[\n  directed 1\n  node\n  [\n id 0 ] ]', "GML"),
        ("\n".join(nx.generate_gexf(nx.DiGraph(["ab"]))), "GEXF"),
        ("\n".join(nx.generate_pajek(nx.DiGraph(["ab"]))), "Pajek"),
        ("network unknown {\n}\nvariable a {\n}", "BIF"),
        ('{"nodes": ["a"],\n"arcs": [}', "line 2"),
        ('{"nodes": ["a"], "arcs": [], "cpds": {"a": {"values": [1]}}}', "'a' has no Gaussian"),
    ],
)
def test_a_parse_error_names_the_line_and_the_cause(read_text_graph, capfd, text, message):
    with pytest.raises(ValueError, match=f"Cannot load .*graph.txt.*{message}"):
        read_text_graph(text)
    assert not capfd.readouterr().err


SPECIAL_NAMES = [
    "graph",
    "node",
    "edge",
    "from",
    "1",
    "NA",
    "=1+1",
    "'-1",
    "%3",
    "<b>",
    "a:b",
    "&amp;",
]
names = st.sampled_from(SPECIAL_NAMES) | st.text(
    "ab1 ,;\"\\'\n\t#{}[]<->é身/*", min_size=1, max_size=5
)
names |= st.text(min_size=1, max_size=4) | st.just("long" * 5000)


@pytest.mark.parametrize("suffix", [*TEXT_SUFFIXES, ".gv"])
@settings(max_examples=150, derandomize=True, deadline=None)
@given(nodes=st.lists(names, min_size=4, max_size=4, unique=True), compelled=st.booleans())
def test_names_round_trip_or_raise(tmp_path_factory, suffix, nodes, compelled):
    G = nx.empty_graph(nodes, nx.DiGraph)
    nx.add_path(G, nodes[:3], **({} if compelled else {"compelled": False}))
    (path := tmp_path_factory.getbasetemp() / f"names{suffix}").write_text("old")
    try:
        gbnx.draw(G).save(path) if suffix == ".gv" else gbnx.save(G, path)
    except ValueError:
        is_printable = all(name.isascii() and name.isprintable() for name in nodes)
        unsupported = [
            n for n in nodes if n != n.strip() or n[-1] == "\\" or n in ("graph", "node")
        ]
        assert suffix not in (".dot", ".gv") and (unsupported or not is_printable)
        assert path.read_text() == "old"
    else:
        H = gbnx.load(path)
        assert list(H.nodes.items()) == list(G.nodes.items()) and dict(H.edges) == dict(G.edges)


@pytest.mark.parametrize("suffix", [*TEXT_SUFFIXES, ".gv"])
@pytest.mark.parametrize("seed", range(5))
def test_an_equivalence_class_loads_as_a_member(tmp_path, suffix, seed):
    G = nx.relabel_nodes(gbnx.random_network(9, seed=seed), str)
    pattern, path = gbnx.cpdag(G), tmp_path / f"class{suffix}"
    gbnx.draw(pattern).save(path) if suffix == ".gv" else gbnx.save(pattern, path)
    H = gbnx.load(path)
    assert format_edges(H) == format_edges(pattern) and set(gbnx.cpdag(H).edges) == set(
        pattern.edges
    )


@pytest.mark.parametrize("suffix", [".dagitty", ".dot"])
def test_attributes_round_trip(tmp_path, suffix):
    G = nx.DiGraph([("1", "2", {"curved": True, "strength": 1e-05}), ("3", "2")])
    G.nodes["1"].update(exposure=True, label='The "dose" <b>&amp;', kind="log")
    G.nodes["2"].update(outcome=True, label="y")
    G.nodes["3"].update(latent=True, label="u")
    gbnx.save(G, path := tmp_path / f"g{suffix}")
    assert nx.utils.graphs_equal(gbnx.load(path), G)


def test_a_multiline_label_converts_from_dot_to_dagitty(tmp_path, read_text_graph):
    gbnx.save(
        read_text_graph('digraph { a [label="Blood\\npressure"]; a -> b }'),
        tmp_path / "graph.dagitty",
    )
    assert gbnx.load(tmp_path / "graph.dagitty").nodes["a"]["label"] == "Blood pressure"


def test_a_drawing_is_read_without_its_title_and_legend(tmp_path):
    G = nx.DiGraph([("a" * 200, "b", {"coefficient": 2.0, "compelled": False}), ("u", "b")])
    G.nodes["u"]["latent"] = True
    gbnx.draw(G, title="T", groups={"g": ["b"]}).save(path := tmp_path / "g.dot")
    H = gbnx.load(path)
    assert (
        dict(H.nodes) == dict(G.nodes)
        and set(H.edges) == set(G.edges)
        and format_edges(H) == format_edges(G)
    )
    gbnx.draw_comparison(G, G).save(path)
    with pytest.raises(ValueError, match="comparison"):
        gbnx.load(path)


@pytest.mark.parametrize("suffix", TEXT_SUFFIXES)
def test_omitted_parameters_issue_a_warning(tmp_path, suffix):
    with pytest.warns(gbnx.GbnxWarning, match="does not hold the model's parameters"):
        gbnx.save(gbnx.random_network(4, seed=0), tmp_path / f"m{suffix}")
    with warnings.catch_warnings(action="error"):
        gbnx.save(nx.DiGraph(["ab"]), tmp_path / f"m{suffix}")


def test_an_edge_list_holds_no_formula_and_no_latent_mark(tmp_path):
    G = nx.DiGraph([("=1+1", "@b")])
    G.nodes["@b"]["latent"] = True
    with pytest.warns(gbnx.GbnxWarning, match=r"latent \('@b'\)"):
        gbnx.save(G, path := tmp_path / "g.csv")
    assert path.read_text() == "from,to\n'=1+1,'@b\n"


def test_published_graphs(shared):
    G = gbnx.load(shared / "data" / "sachs-consensus-graph.txt")
    assert (len(G), len(G.edges)) == (11, 20) and set(G.pred["mek"]) == {"pka", "pkc", "raf"}
    for name in ("healthcare", "sangiovese"):
        path = shared / "data" / "networks" / f"{name}-arcs.csv"
        assert set(gbnx.load(path).edges) == set(pd.read_csv(path).itertuples(index=False))
    for name, size in (("arth150", (107, 150)), ("magic-niab", (44, 66)), ("ecoli70", (46, 70))):
        model = gbnx.load(shared / "data" / "networks" / f"{name}.json")
        assert (len(model), len(model.edges)) == size
    parents = {"icdA": 2.0}
    answer = gbnx.query(model, "aceB", do=parents)
    assert answer.mean["aceB"] == pytest.approx(0.1324 + 2 * 1.0464)
    assert model.nodes["aceB"]["sigma"] ** 2 == pytest.approx(0.0853)


@pytest.mark.skipif("GBNX_RSCRIPT_SEM" not in os.environ, reason="needs R with dagitty")
def test_round_trip_through_dagitty(tmp_path):
    """Its examples are read, written and given back to it, with a graph of special names."""

    def run_r(code):
        command = [os.environ["GBNX_RSCRIPT_SEM"], "-e", f"library(dagitty); {code}"]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    examples = ["M-bias", "confounding", "mediator", "Shrier", "Polzer", "Schipf", "Thoemmes"]
    loop = f"for (name in c({json.dumps(examples)[1:-1]}))"
    run_r(f"{loop} cat(getExample(name), file=name)")
    for name in examples:
        gbnx.save(gbnx.load(tmp_path / name), tmp_path / f"{name}.dagitty")
    G = nx.path_graph(['a "b"', "x[t-1]", "größe", "u\\v", "-1", "a.b", "dag"], nx.DiGraph)
    G.edges["-1", "a.b"].update(compelled=False, strength=0.5)
    gbnx.save(G, tmp_path / "odd.dagitty")
    is_equal = run_r(
        'opened <- function(x) dagitty(paste(readLines(paste0(x, ".dagitty")), collapse=" "));'
        'cat(opened("odd"), file="odd");'
        "facts <- function(g) list(sort(do.call(paste, edges(g)[1:3])), sort(names(g)),"
        "sort(unlist(latents(g))), exposures(g), outcomes(g), lapply(coordinates(g), sort));"
        f'{loop} cat(isTRUE(all.equal(facts(opened(name)), facts(getExample(name)))), "")'
    )
    assert is_equal.split() == [b"TRUE"] * len(examples)
    H = gbnx.load(tmp_path / "odd")
    assert set(H) == set(G) and format_edges(H) == format_edges(G)
