//! Chooses the size for the coming hours.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::forecast::Forecast;
use super::schedule::{self, Rung};
use crate::scaling::survey::Survey;

/// A restart is priced as holding the job's busy-hour size for this many steps, which is about half
/// an hour at the usual step. This is the one trade between spare slots and rescales.
const RESTART_STEPS: f64 = 1.9;

/// Part of the price is the same for every job, so a small one is not restarted for each slot.
const RESTART_SLOTS: f64 = 12.0;

/// Advice is kept unless another size is better by this share of the price of a restart.
pub(super) const STEADY_WITHIN: f64 = 0.25;

/// The ladder reaches this far below and above the forecast, in logarithms.
const LADDER: (f64, f64) = (-0.3, 1.0);

/// Its rungs are this far apart, or further if there would be too many.
const FINEST_RUNG: f64 = 0.03;
const MOST_RUNGS: f64 = 64.0;

/// The size to take if the job is restarted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The step of the history in which it was made.
    pub step: i64,
    pub sizes: Vec<u32>,
    /// The traffic that it carries, in records a second over all sources.
    pub carries: f64,
    /// The traffic that was forecast for its first step.
    pub expected: Option<f64>,
    /// The slot-steps that it is expected to save, and those that a restart is taken to cost.
    pub saving: f64,
    pub price: f64,
}

/// Turns an amount of traffic into a size for every vertex, and back.
pub(super) struct Ladder<'a> {
    survey: &'a Survey<'a>,
    /// The capacity that each vertex needs for one record a second of the job's usual traffic.
    mix: Vec<f64>,
    /// No rung is below this size; empty if any will do.
    least: Vec<u32>,
}

impl<'a> Ladder<'a> {
    pub(super) fn new(survey: &'a Survey<'a>, usable: f64) -> Self {
        let sources =
            || (survey.vertices.iter()).filter(|vertex| vertex.is_source() && !vertex.finished);
        let total: f64 = sources().map(|source| source.usual.arrivals()).sum();
        let even = 1.0 / sources().count() as f64;
        let mix = survey.carry(|_, source| match total {
            _ if source.finished => 0.0,
            0.0 => even / usable,
            _ => source.usual.arrivals() / total / usable,
        });
        Self {
            survey,
            mix,
            least: Vec::new(),
        }
    }

    pub(super) fn starting_at(self, least: Vec<u32>) -> Self {
        Self { least, ..self }
    }

    pub(super) fn needs(&self, rate: f64) -> Vec<f64> {
        self.mix.iter().map(|share| share * rate).collect()
    }

    fn sizes(&self, rate: f64) -> Vec<u32> {
        let needs = self.survey.passable(&self.needs(rate), 1.0);
        let mut sizes = self.survey.size_for(|position| needs[position]);
        for (size, &least) in sizes.iter_mut().zip(&self.least) {
            *size = least.max(*size);
        }
        sizes
    }

    fn carries(&self, sizes: &[u32]) -> f64 {
        let each = (self.survey.vertices.iter().zip(sizes).zip(&self.mix))
            .filter_map(|((vertex, &size), share)| Some(vertex.curve?.capacity(size) / share));
        each.fold(f64::from(f32::MAX), f64::min)
    }

    /// The best size that is no smaller than `floor`, or `advised` if that is nearly as good.
    pub(super) fn plan(
        &self,
        forecast: &Forecast,
        floor: Option<&[u32]>,
        advised: Option<Vec<u32>>,
        step: i64,
    ) -> Plan {
        let survey = self.survey;
        let lowest = forecast.path.iter().copied().fold(f64::MAX, f64::min) + LADDER.0;
        let highest = forecast.path.iter().copied().fold(f64::MIN, f64::max) + LADDER.1;
        let spacing = ((highest - lowest) / MOST_RUNGS).max(FINEST_RUNG);
        let rungs = 0..=((highest - lowest) / spacing) as u32;
        let mut ladder: Vec<_> = rungs
            .map(|rung| self.sizes(forecast.rate(lowest + f64::from(rung) * spacing)))
            .collect();
        ladder.dedup();
        // The floor binds the size to take now, and not those after it.
        let mut choices = 0..ladder.len();
        if let Some(floor) = floor {
            let raise = |sizes: &Vec<u32>| {
                sizes
                    .iter()
                    .zip(floor)
                    .map(|(&size, &floor)| size.max(floor))
                    .collect()
            };
            let mut raised: Vec<Vec<u32>> = ladder.iter().map(raise).collect();
            raised.dedup();
            choices = ladder.len()..ladder.len() + raised.len();
            ladder.extend(raised);
        }
        let current = ladder.len();
        ladder.push(survey.current());
        ladder.extend(advised);

        let rung = |sizes: &Vec<u32>| Rung {
            slots: f64::from(survey.slots(sizes)),
            level: forecast.level(self.carries(sizes)),
        };
        let price = RESTART_STEPS
            * (f64::from(survey.slots(&self.sizes(forecast.busy_hour))) + RESTART_SLOTS);
        let costs = schedule::costs(
            &ladder.iter().map(rung).collect::<Vec<_>>(),
            forecast,
            price,
        );
        let mut best = choices
            .min_by(|&a, &b| costs[a].total_cmp(&costs[b]))
            .unwrap_or(current);
        if costs
            .get(current + 1)
            .is_some_and(|&advised| advised < costs[best] + price * STEADY_WITHIN)
        {
            best = current + 1;
        }
        let sizes = ladder.swap_remove(best);
        let carries = self.carries(&sizes);
        Plan {
            step,
            sizes: if best > current {
                sizes
            } else {
                self.fill_slots(&sizes, carries)
            },
            carries,
            expected: forecast.path.first().map(|&level| forecast.rate(level)),
            saving: costs[current] - costs[best],
            price,
        }
    }

    /// A vertex that is narrower than its slot group gets headroom for nothing: it keeps its
    /// subtasks, or gets enough for twice the traffic, as far as the group's slots go.
    fn fill_slots(&self, sizes: &[u32], rate: f64) -> Vec<u32> {
        let pairs = || self.survey.vertices.iter().zip(sizes);
        let mut widths = BTreeMap::new();
        for (vertex, &size) in pairs() {
            if let Some(group) = &vertex.node.vertex.slot_group {
                let width = widths.entry(group).or_insert(size);
                *width = size.max(*width);
            }
        }
        let filled = pairs().zip(&self.mix).map(|((vertex, &size), share)| {
            let group = vertex.node.vertex.slot_group.as_ref();
            let width = group
                .and_then(|group| widths.get(group))
                .map_or(size, |&width| width);
            let roomy = vertex
                .size_for(2.0 * rate * share)
                .max(vertex.node.parallelism);
            vertex.limits.clamp(roomy).min(width).max(size)
        });
        self.survey.tied_by(filled.collect(), u32::min)
    }
}
