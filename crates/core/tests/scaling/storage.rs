//! The scaler as it is stored.

use std::time::Duration;

use weir_core::graph::Ship;
use weir_core::scaling::{Policy, Scaler};

use crate::rig::{MINUTE, Rig, operator, source};

#[test]
fn a_stored_scaler_carries_on_as_if_it_had_never_stopped() {
    let run = |is_stored: bool| {
        let mut rig = Rig::pipeline(650.0, 2);
        for second in 0..10 * MINUTE {
            rig.operator("read").arrivals = if second < 3 * MINUTE { 650.0 } else { 133.0 };
            rig.run(1);
            if is_stored {
                let bytes = rmp_serde::to_vec_named(&rig.scaler).unwrap();
                rig.scaler = rmp_serde::from_slice(&bytes).unwrap();
            }
        }
        let rescales = rig.rescales.into_iter();
        rescales
            .map(|(at, said)| (at, said.proposal))
            .collect::<Vec<_>>()
    };
    assert!(run(false).len() >= 2);
    assert_eq!(run(true), run(false));
}

#[test]
fn a_record_without_any_field_is_a_new_scaler() {
    serde_json::from_str::<Scaler>("{}").unwrap();
}

#[test]
fn a_thousand_vertices_fit_in_a_record() {
    let name = |position: u32| format!("{position:026}");
    let mut operators = vec![source(&name(0), 1_000.0, 100, 60_000.0)];
    operators.extend((1..1_000).map(|position| {
        operator(&name(position), 1_000.0, 100).reading(&name(0), Ship::Rebalance)
    }));
    let mut rig = Rig::new(operators);
    (rig.managed, rig.cache) = (false, 1);
    rig.settings.stabilization = Duration::ZERO;
    rig.settings.window = Duration::from_secs(6);
    for _ in 0..16 {
        rig.operators[0].arrivals *= 0.95;
        rig.run(1);
    }
    assert_eq!(rig.code(), "shrink_delayed");
    let bytes = rmp_serde::to_vec_named(&rig.scaler).unwrap().len();
    assert!(bytes < 800_000, "{bytes} bytes");
}

#[test]
fn the_history_of_traffic_stays_small_and_survives_being_stored() {
    let mut rig = Rig::pipeline(1_000.0, 100);
    (rig.settings.policy, rig.managed) = (Policy::Lag, false);
    // Steps of 5 s, with no plan made on them while a backlog drains.
    rig.settings.scale_down_interval = Duration::ZERO;
    rig.operator("read").backlog = 9_000.0 * f64::from(100 * MINUTE);
    rig.run(100 * MINUTE + 10);
    let bytes = rmp_serde::to_vec_named(&rig.scaler).unwrap();
    assert!(
        (3_000..6_000).contains(&bytes.len()),
        "{} bytes",
        bytes.len()
    );

    rig.scaler = rmp_serde::from_slice(&bytes).unwrap();
    assert_eq!(rmp_serde::to_vec_named(&rig.scaler).unwrap(), bytes);
}
