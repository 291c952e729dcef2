//! Where a graph's nodes and edges go, by dagre's layered layout.

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, GraphLabel, LayoutOptions, NodeLabel, RankDir};
use tonic::Status;
use weir_proto::v1::lay_out_graph_request::Link;
use weir_proto::v1::lay_out_graph_response::Route;
use weir_proto::v1::{LayOutGraphRequest, LayOutGraphResponse, Position};

/// The work grows faster than the graph, and a larger drawing could not be read.
const MOST_NODES: u32 = 150;
const MOST_LINKS: usize = 300;
/// An edge gets a hidden node in each layer that it crosses.
const MOST_CROSSED_LAYERS: usize = 1000;

pub(super) fn lay_out(request: &LayOutGraphRequest) -> Result<LayOutGraphResponse, Status> {
    check(request)?;
    let mut graph = Graph::with_options(GraphOptions {
        directed: true,
        multigraph: true,
        compound: true,
    });
    for node in 0..request.nodes {
        let label = NodeLabel {
            width: request.node_width.into(),
            height: request.node_height.into(),
            ..NodeLabel::default()
        };
        graph.set_node(node.to_string(), Some(label));
    }
    let names = |(at, link): (usize, &Link)| [link.from, link.to, at as u32].map(|n| n.to_string());
    let links: Vec<_> = request.links.iter().enumerate().map(names).collect();
    for [from, to, name] in &links {
        graph.set_edge(from, to, Some(EdgeLabel::default()), Some(name));
    }
    let options = LayoutOptions {
        rankdir: RankDir::LR,
        nodesep: 28.0,
        ranksep: 68.0,
        marginx: 6.0,
        marginy: 12.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));

    let centre = |node: u32| {
        let label = graph.node(&node.to_string())?;
        label.x.zip(label.y).map(|(x, y)| Position { x, y })
    };
    let route = |[from, to, name]: &[String; 3]| {
        let points = graph.edge(from, to, Some(name))?.points.iter();
        let points = points.map(|it| Position { x: it.x, y: it.y }).collect();
        Some(Route { points })
    };
    let read = || {
        let whole = graph.graph_label::<GraphLabel>()?;
        Some(LayOutGraphResponse {
            width: whole.width,
            height: whole.height,
            centres: (0..request.nodes).map(centre).collect::<Option<_>>()?,
            routes: links.iter().map(route).collect::<Option<_>>()?,
        })
    };
    read().ok_or_else(|| Status::internal("the layout is incomplete"))
}

fn check(request: &LayOutGraphRequest) -> Result<(), Status> {
    let refuse = |why: String| Err(Status::invalid_argument(why));
    if !(1..=MOST_NODES).contains(&request.nodes) || request.links.len() > MOST_LINKS {
        return refuse(format!(
            "a layout takes 1 to {MOST_NODES} nodes, and up to {MOST_LINKS} links"
        ));
    }
    if request.node_width == 0 || request.node_height == 0 {
        return refuse("a node needs a width and a height".to_owned());
    }
    let ends = |link: &Link| (link.from as usize, link.to as usize);
    let mut links: Vec<_> = request.links.iter().map(ends).collect();
    links.sort_unstable();
    let mut layers = vec![0; request.nodes as usize];
    for &(from, to) in &links {
        if from >= to || to >= layers.len() {
            return refuse(format!("a link cannot lead from node {from} to node {to}"));
        }
        layers[to] = layers[to].max(layers[from] + 1);
    }
    // Dagre's own layers make this sum as small as it can be, and it moves sources up to their readers.
    for &(from, _) in links.iter().rev() {
        let readers = links.iter().filter(|link| link.0 == from);
        layers[from] = readers.map(|link| layers[link.1] - 1).min().unwrap_or(0);
    }
    let crossed = links.iter().map(|&(from, to)| layers[to] - layers[from]);
    if crossed.sum::<usize>() > MOST_CROSSED_LAYERS {
        return refuse(format!(
            "the links cross more than {MOST_CROSSED_LAYERS} layers in all"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(nodes: u32, links: impl IntoIterator<Item = (u32, u32)>) -> LayOutGraphRequest {
        LayOutGraphRequest {
            nodes,
            links: (links.into_iter().map(|(from, to)| Link { from, to })).collect(),
            node_width: 200,
            node_height: 100,
        }
    }

    #[test]
    fn links_lead_to_the_right_and_nodes_do_not_overlap() {
        let request = graph(6, [(0, 2), (1, 2), (1, 2), (2, 3), (0, 3), (2, 4)]);
        let layout = lay_out(&request).expect("it is small");
        let centre = |node: u32| layout.centres[node as usize];
        for link in &request.links {
            assert!(centre(link.from).x + 200.0 < centre(link.to).x);
        }
        for (at, a) in layout.centres.iter().enumerate() {
            assert!(a.x + 100.0 <= layout.width && a.y + 50.0 <= layout.height);
            for b in &layout.centres[..at] {
                assert!((a.x - b.x).abs() >= 200.0 || (a.y - b.y).abs() >= 100.0);
            }
        }
        assert_ne!(layout.routes[1], layout.routes[2]);
    }

    #[test]
    fn the_deepest_graph_fits_on_a_threads_stack() {
        let chain = (1..MOST_NODES).map(|node| (node - 1, node));
        let layout = lay_out(&graph(MOST_NODES, chain.chain([(0, MOST_NODES - 1)])));
        assert_eq!(layout.expect("it is at the limit").centres.len(), 150);
    }

    #[test]
    fn a_graph_that_is_malformed_or_too_much_work_is_refused() {
        let tangle = (1..100).flat_map(|node| [(node - 1, node), (0, node)]);
        for request in [
            graph(0, []),
            graph(MOST_NODES + 1, []),
            graph(2, [(1, 1)]),
            graph(2, [(0, 2)]),
            graph(100, tangle),
        ] {
            let refusal = lay_out(&request).expect_err("it is refused");
            assert_eq!(refusal.code(), tonic::Code::InvalidArgument);
        }
    }
}
