"""yEd's GraphML, in which ids are serial numbers, and names and directions are in the graphics."""

from xml.etree.ElementTree import Element

import networkx as nx

from gbnx.io.graph_formats.mixed_graph import MixedGraph, get_edge_mark


def read_yed(root: Element) -> nx.DiGraph:
    """Return the DAG that is drawn: nodes named by their labels, and edges by their arrowheads."""
    graph, names = MixedGraph(), {}
    for node in root.iterfind(".//{*}node"):
        if node.find("{*}graph") is None:  # A node with a nested graph is a frame around a group.
            if (name := _get_label(node)) in graph.nodes or not name:
                problem = f"two nodes have the label {name!r}" if name else "a node has no label"
                raise ValueError(f"{problem}. In yEd, give each node a unique label")
            names[node.get("id")] = name
            graph.add_node(name)
    for edge in root.iterfind(".//{*}edge"):
        tail, head = names.get(edge.get("source")), names.get(edge.get("target"))
        if tail is None or head is None:
            raise ValueError("an edge ends at a group. In yEd, connect it to a node")
        arrows, mark = edge.find(".//{*}Arrows"), "->"
        if arrows is not None:
            mark = get_edge_mark(arrows.get("source") != "none", arrows.get("target") != "none")
        graph.add_edge(tail, mark, head, {})
    return graph.to_dag()


def _get_label(node: Element) -> str:
    """Return the first nonempty label of `node` on one line. yEd Live stores it as `Label`."""
    texts = [label.text for label in node.iterfind(".//{*}NodeLabel")]
    for label in node.iterfind(".//{*}Label"):
        texts.append(label.get("Text") or label.findtext("{*}Label.Text"))
    return next((" ".join(text.split()) for text in texts if text and text.strip()), "")
