//! Region failover, against results produced by Apache Flink 2.3.0's own classes.

use serde::Deserialize;
use serde_json::{Value, json};
use weir_core::regions::{Answer, Case, FailoverStrategy};

#[derive(Deserialize)]
struct Vector {
    name: String,
    #[serde(flatten)]
    case: Case,
    expect: Answer,
}

fn answer(case: Value, strategy: FailoverStrategy) -> Result<Answer, String> {
    let case: Case = serde_json::from_value(case).map_err(|error| error.to_string())?;
    case.answer(strategy).map_err(|error| error.to_string())
}

fn pair(parallelism: u32, pattern: &str, exchange: &str) -> Value {
    json!({
        "graph": {
            "vertices": [{"id": "a", "parallelism": parallelism}, {"id": "b", "parallelism": parallelism}],
            "edges": [{"from": "a", "to": "b", "pattern": pattern, "exchange": exchange}],
        },
        "failed": "a:1",
    })
}

#[test]
fn regions_and_restarts_match_flink() {
    let vectors = include_str!("fixtures/conformance/failover.jsonl").lines();
    assert_eq!(vectors.clone().count(), 400);
    for line in vectors {
        let vector: Vector = serde_json::from_str(line).unwrap();
        let answer = vector.case.answer(FailoverStrategy::Region);
        assert_eq!(answer, Ok(vector.expect), "{}", vector.name);
    }
}

#[test]
fn full_failover_restarts_every_task() {
    let answer = answer(pair(2, "pointwise", "pipelined"), FailoverStrategy::Full).unwrap();
    assert_eq!(answer.regions, [["a:0", "b:0"], ["a:1", "b:1"]]);
    assert_eq!(answer.restart, ["a:0", "a:1", "b:0", "b:1"]);
}

#[test]
fn an_all_to_all_edge_of_ten_billion_pairs_is_never_expanded() {
    let mut case = pair(100_000, "all-to-all", "blocking");
    let blocking = answer(case.clone(), FailoverStrategy::Region).unwrap();
    assert_eq!(blocking.restart.len(), 100_001);

    let beside = json!({"from": "a", "to": "b", "pattern": "pointwise", "exchange": "pipelined"});
    case["graph"]["edges"].as_array_mut().unwrap().push(beside);
    let merged = answer(case, FailoverStrategy::Region).unwrap();
    assert_eq!(merged.regions.len(), 1);
}

#[test]
fn a_case_that_makes_no_sense_is_refused_with_its_cause() {
    let edge =
        |from, to| json!({"from": from, "to": to, "pattern": "pointwise", "exchange": "blocking"});
    let faults = [
        ("/failed", json!("a:2"), "no task `a:2`"),
        ("/graph/vertices/1/id", json!("a"), "listed twice"),
        (
            "/graph/vertices/0/parallelism",
            json!(0),
            "parallelism of 0",
        ),
        ("/graph/edges", json!([edge("a", "c")]), "`c`, which is not"),
        (
            "/graph/edges",
            json!([edge("a", "b"), edge("b", "a")]),
            "cycle",
        ),
        (
            "/unavailable",
            json!([{"edge": 0, "subtask": 2}]),
            "no partition 2",
        ),
    ];
    for (field, value, cause) in faults {
        let mut case = pair(2, "pointwise", "blocking");
        case["unavailable"] = json!([]);
        *case.pointer_mut(field).unwrap() = value;
        let error = answer(case, FailoverStrategy::Region).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
