//! Ceilings, slots, and the shape of the graph.

use weir_core::graph::Ship;
use weir_core::scaling::{BusyAggregator, Shortfall};

use crate::rig::{MINUTE, Rig, operator, source};

fn partitioned(partitions: u32, parallelism: u32, arrivals: f64) -> Rig {
    let mut read = source("read", 100.0, parallelism, arrivals);
    read.vertex.partitions = Some(partitions);
    Rig::new(vec![
        read,
        operator("write", 100.0, 1).reading("read", Ship::Rebalance),
    ])
}

#[test]
fn a_source_stops_at_its_partitions_and_the_rest_is_sized_for_what_flows() {
    let mut rig = partitioned(4, 1, 5_000.0);
    rig.run(5 * MINUTE);
    assert_eq!(rig.sizes(), [4, 6]);
    assert_eq!(rig.vertex("read").finding.code, "at_ceiling");
    assert_eq!(
        rig.assessment().reason.text,
        "`read` limits the job, with 5000/s to take and capacity for 400/s, \
         and cannot grow: its partition count is 4"
    );
}

#[test]
fn a_configured_partition_count_stands_in_for_an_unknown_one() {
    let mut rig = Rig::new(vec![source("read", 100.0, 1, 5_000.0)]);
    rig.settings.source_partitions = Some(3);
    rig.run(2 * MINUTE);
    assert_eq!(rig.sizes(), [3]);
}

#[test]
fn a_source_above_its_partitions_comes_down_with_the_next_rescale() {
    let mut rig = partitioned(4, 9, 300.0);
    rig.run(30);
    assert_eq!((rig.sizes(), rig.rescales.len()), (vec![4, 5], 1));
}

#[test]
fn a_prime_partition_count_is_sized_by_the_fullest_subtask() {
    // Two of 13 partitions are as much as a subtask takes, and 7 subtasks are the fewest for that.
    let mut rig = partitioned(13, 3, 400.0);
    rig.run(30);
    assert_eq!(rig.sizes()[0], 7);
}

#[test]
fn only_a_keyed_vertex_is_rounded_to_key_groups() {
    for (ship, size) in [(Ship::Rebalance, 43), (Ship::Hash, 60)] {
        let mut rig = Rig::pipeline(2_950.0, 30);
        rig.operator("work").vertex.inputs[0].ship = ship;
        rig.run(30);
        assert_eq!(rig.sizes()[1], size);
    }
}

#[test]
fn growth_stops_at_the_key_groups_and_at_the_configured_bounds() {
    let mut rig = Rig::pipeline(5_000.0, 2);
    rig.operator("work").vertex.max_parallelism = 12;
    rig.settings.max_parallelism = 8;
    rig.settings.scale_up_max_factor = 1.0;
    rig.run(30);
    assert_eq!(rig.sizes()[1], 4);
    rig.run(2 * MINUTE);
    assert_eq!(rig.sizes()[1], 8);
    rig.settings.max_parallelism = 200;
    rig.run(2 * MINUTE);
    assert_eq!(rig.sizes()[1], 12);
    assert!(
        rig.assessment()
            .reason
            .text
            .ends_with("its max parallelism is 12")
    );
}

#[test]
fn shrinking_stops_at_the_configured_minimum() {
    let mut rig = Rig::pipeline(10.0, 6);
    rig.settings.min_parallelism = 3;
    rig.run(5 * MINUTE);
    assert_eq!(rig.sizes(), [1, 3, 1]);
}

#[test]
fn a_vertex_is_excluded_by_name_or_id() {
    for excluded in ["work", "id-of-work"] {
        let mut rig = Rig::pipeline(650.0, 2);
        rig.settings.excluded_vertices = [excluded.to_owned()].into();
        rig.run(2 * MINUTE);
        assert_eq!((rig.rescales.len(), rig.code()), (0, "limited"));
        assert_eq!(rig.vertex("work").finding.code, "excluded");
    }
}

#[test]
fn growth_is_trimmed_to_the_free_slots() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.slots = Some(7);
    rig.run(MINUTE);
    assert_eq!(rig.sizes(), [1, 5, 1]);
    let shortfall = Some(Shortfall {
        slots: 5,
        taskmanagers: 3,
    });
    assert_eq!(rig.rescales[0].1.shortfall, shortfall);
    assert_eq!(
        (rig.code(), rig.assessment().shortfall),
        ("no_free_slots", shortfall)
    );
    assert!(
        rig.assessment()
            .reason
            .text
            .starts_with("it takes 5 more slots (3 TaskManagers or workers) to grow")
    );
}

#[test]
fn a_vertex_grows_into_the_slots_that_its_group_already_has() {
    let mut rig = Rig::pipeline(650.0, 2);
    for operator in &mut rig.operators {
        operator.vertex.slot_group = Some("default".to_owned());
    }
    rig.operator("read").parallelism = 6;
    rig.slots = Some(6);
    rig.run(30);
    assert_eq!(rig.sizes(), [6, 6, 1]);
}

#[test]
fn forward_connected_vertices_scale_together() {
    let mut rig = Rig::pipeline(650.0, 2);
    rig.operator("write").parallelism = 2;
    rig.operator("write").vertex.inputs[0].ship = Ship::Forward;
    rig.run(5 * MINUTE);
    assert_eq!(rig.sizes(), [1, 10, 10]);
    rig.operator("read").arrivals = 250.0;
    rig.run(5 * MINUTE);
    assert_eq!(rig.sizes(), [1, 4, 4]);
}

#[test]
fn a_forward_edge_passes_a_ceiling_on() {
    let mut rig = partitioned(4, 1, 300.0);
    rig.operator("read").speed = 10_000.0;
    rig.operator("write").speed = 50.0;
    rig.operator("write").vertex.inputs[0].ship = Ship::Forward;
    rig.run(2 * MINUTE);
    assert_eq!(rig.sizes(), [4, 4]);
    assert!(
        rig.assessment()
            .reason
            .text
            .contains("a forward edge ties it to `read`")
    );
}

#[test]
fn a_rarely_used_side_output_is_sized_for_its_own_records() {
    let mut rig = Rig::pipeline(650.0, 2);
    let mut rejects = operator("rejects", 20.0, 1).reading("read", Ship::Rebalance);
    rejects.takes = 0.01;
    rig.operators.push(rejects);
    rig.run(2 * MINUTE);
    assert_eq!(rig.sizes(), [1, 10, 1, 1]);
}

#[test]
fn demand_is_carried_through_a_join_by_each_inputs_selectivity() {
    let mut clicks = source("clicks", 10_000.0, 1, 1_000.0);
    clicks.selectivity = 0.5;
    let join = operator("join", 100.0, 1)
        .reading("clicks", Ship::Hash)
        .reading("orders", Ship::Hash);
    let mut rig = Rig::new(vec![clicks, source("orders", 10_000.0, 1, 150.0), join]);
    rig.managed = false;
    rig.run(30);
    assert!((rig.vertex("join").demand.unwrap() - 650.0).abs() < 2.0);
}

#[test]
fn a_skewed_vertex_is_sized_by_its_busiest_subtask() {
    for (aggregator, size) in [(BusyAggregator::Max, 18), (BusyAggregator::Avg, 10)] {
        let mut rig = Rig::pipeline(620.0, 10);
        rig.settings.busy_aggregator = aggregator;
        rig.operator("work").vertex.inputs[0].ship = Ship::Hash;
        rig.operator("work").hot_key = 0.055;
        rig.run(5 * MINUTE);
        assert_eq!(rig.sizes()[1], size);
    }
}

#[test]
fn a_hot_key_is_named_and_not_fed() {
    let mut rig = Rig::pipeline(650.0, 4);
    rig.operator("work").vertex.inputs[0].ship = Ship::Hash;
    rig.operator("work").hot_key = 0.6;
    rig.run(5 * MINUTE);
    assert_eq!((rig.rescales.len(), rig.code()), (0, "limited"));
    assert!(
        rig.assessment()
            .reason
            .text
            .contains("a hot key or partition puts 60%")
    );
    assert!(
        rig.vertex("work")
            .finding
            .text
            .contains("2.8 times the average")
    );
}
