//! The parts of an observation that tell of health.

use std::time::Duration;

use weir_core::vitals::{Exception, Pace, Roster, Subtask, TaskManager, Vitals};

use crate::v1;
use crate::wire::{self, Invalid};

fn optional(span: Option<prost_types::Duration>) -> Result<Option<Duration>, Invalid> {
    span.map(wire::duration).transpose()
}

fn or_zero(span: Option<prost_types::Duration>) -> Result<Duration, Invalid> {
    wire::duration(span.unwrap_or_default())
}

impl From<Roster> for v1::Roster {
    fn from(roster: Roster) -> Self {
        let taskmanager = |taskmanager: TaskManager| v1::roster::TaskManager {
            id: taskmanager.id,
            slots_used: taskmanager.slots_used,
            heartbeat_age: taskmanager.heartbeat_age.map(wire::span),
        };
        Self {
            jobmanager: roster.jobmanager,
            high_availability: roster.high_availability,
            heartbeat_interval: Some(wire::span(roster.heartbeat_interval)),
            heartbeat_timeout: Some(wire::span(roster.heartbeat_timeout)),
            taskmanagers: roster.taskmanagers.into_iter().map(taskmanager).collect(),
        }
    }
}

impl TryFrom<v1::Roster> for Roster {
    type Error = Invalid;

    fn try_from(roster: v1::Roster) -> Result<Self, Invalid> {
        let taskmanager = |taskmanager: v1::roster::TaskManager| {
            Ok(TaskManager {
                id: taskmanager.id,
                slots_used: taskmanager.slots_used,
                heartbeat_age: optional(taskmanager.heartbeat_age)?,
            })
        };
        let taskmanagers = roster.taskmanagers.into_iter().map(taskmanager);
        Ok(Self {
            jobmanager: roster.jobmanager,
            high_availability: roster.high_availability,
            heartbeat_interval: or_zero(roster.heartbeat_interval)?,
            heartbeat_timeout: or_zero(roster.heartbeat_timeout)?,
            taskmanagers: taskmanagers.collect::<Result<_, Invalid>>()?,
        })
    }
}

impl From<Vitals> for v1::Vitals {
    fn from(vitals: Vitals) -> Self {
        let pace = |pace: Pace| v1::vitals::Pace {
            interval: Some(wire::span(pace.interval)),
            completed: pace.completed.map(wire::span),
            pending: pace.pending.map(wire::span),
            slowest_recent: Some(wire::span(pace.slowest_recent)),
            slowest_ever: Some(wire::span(pace.slowest_ever)),
            failure: pace.failure,
        };
        let exception = |exception: Exception| v1::vitals::Exception {
            time: Some(wire::timestamp(exception.at)),
            age: Some(wire::span(exception.age)),
            cause: exception.cause,
            task: exception.task,
        };
        let subtasks = vitals.subtasks.iter().flat_map(|(vertex, subtasks)| {
            subtasks.iter().map(move |subtask| v1::vitals::Subtask {
                vertex: vertex.to_string(),
                index: subtask.index,
                records: subtask.records,
                busy_ms: subtask.busy_ms,
                clock_ms: subtask.clock_ms,
            })
        });
        Self {
            waits_for_slots: vitals.waits_for_slots,
            subtasks: subtasks.collect(),
            pace: vitals.pace.map(pace),
            exceptions: vitals.exceptions.into_iter().map(exception).collect(),
        }
    }
}

impl TryFrom<v1::Vitals> for Vitals {
    type Error = Invalid;

    fn try_from(sent: v1::Vitals) -> Result<Self, Invalid> {
        let mut vitals = Self {
            waits_for_slots: sent.waits_for_slots,
            ..Self::default()
        };
        if let Some(pace) = sent.pace {
            vitals.pace = Some(Pace {
                interval: or_zero(pace.interval)?,
                completed: optional(pace.completed)?,
                pending: optional(pace.pending)?,
                slowest_recent: or_zero(pace.slowest_recent)?,
                slowest_ever: or_zero(pace.slowest_ever)?,
                failure: pace.failure,
            });
        }
        for exception in sent.exceptions {
            vitals.exceptions.push(Exception {
                at: wire::time(exception.time),
                age: or_zero(exception.age)?,
                cause: exception.cause,
                task: exception.task,
            });
        }
        for subtask in sent.subtasks {
            let of_vertex = vitals.subtasks.entry(subtask.vertex.into()).or_default();
            of_vertex.push(Subtask {
                index: subtask.index,
                records: subtask.records,
                busy_ms: subtask.busy_ms,
                clock_ms: subtask.clock_ms,
            });
        }
        Ok(vitals)
    }
}
