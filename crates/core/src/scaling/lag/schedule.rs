//! What each size would cost from now on, if every later rescale is well chosen too.
//!
//! This is dynamic programming, backwards over the forecast. A state is a size together with how
//! far the traffic has strayed from the forecast. A step costs the slots held, and the price of a
//! restart if the size is changed or outgrown.

use super::forecast::Forecast;

/// The traffic may stray this many notches to either side of the forecast.
const NOTCHES: usize = 8;
const STRAYS: usize = 2 * NOTCHES + 1;

const FINEST_NOTCH: f64 = 0.02;

/// Capacity wavers by about this share, so a need this close to it is only partly met.
const BLUR: f64 = 0.04;

/// A size that is outgrown costs this share of a restart more than one that is left in time,
/// for the backlog that it runs up.
const OUTGROWN: f64 = 0.1;

/// A size that the job could have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rung {
    pub slots: f64,
    /// The traffic that it carries, as a level of the forecast.
    pub level: f64,
}

/// The expected slot-steps over the horizon for each rung, if the job is on it for the first step.
pub(super) fn costs(rungs: &[Rung], forecast: &Forecast, price: f64) -> Vec<f64> {
    let surprises = &forecast.surprises;
    let variance: f64 = surprises
        .iter()
        .map(|it| it.chance * it.shift * it.shift)
        .sum();
    let notch = variance.sqrt().max(FINEST_NOTCH);
    let penalty = price * OUTGROWN;
    let top = rungs.iter().map(|rung| rung.level).fold(f64::MIN, f64::max);

    // For each stray: the cost from the next step on for each rung, and that of a restart then.
    let mut later = vec![vec![0.0; rungs.len()]; STRAYS];
    let mut restart = [price; STRAYS];
    let mut holding = later.clone();
    for &expected in forecast.path.iter().rev() {
        for (stray, holding) in holding.iter_mut().enumerate() {
            let off = (stray as f64 - NOTCHES as f64) * notch;
            holding.fill(0.0);
            for surprise in surprises {
                let next = (off + surprise.shift) * forecast.persistence / notch + NOTCHES as f64;
                let next = next.clamp(0.0, STRAYS as f64 - 1.0);
                let below = (next as usize).min(STRAYS - 2);
                let between = |low: f64, high: f64| low + (high - low) * (next - below as f64);
                // Traffic that no size carries is no reason to leave the largest.
                let need = (expected + off + surprise.need).min(top - BLUR);
                let outgrown = between(restart[below], restart[below + 1]) + penalty;
                let enough = rungs
                    .iter()
                    .filter(|rung| rung.level >= need)
                    .map(|rung| rung.slots)
                    .fold(f64::MAX, f64::min);
                let onward = later[below].iter().zip(&later[below + 1]);
                for ((cost, rung), (&low, &high)) in holding.iter_mut().zip(rungs).zip(onward) {
                    let risk = (0.5 + (need - rung.level) / (2.0 * BLUR)).clamp(0.0, 1.0);
                    let kept = rung.slots + between(low, high);
                    *cost += surprise.chance
                        * (kept + risk * (enough.max(rung.slots) + outgrown - kept));
                }
            }
        }
        for ((later, restart), holding) in later.iter_mut().zip(&mut restart).zip(&holding) {
            *restart = price + holding.iter().copied().fold(f64::MAX, f64::min);
            for (later, holding) in later.iter_mut().zip(holding) {
                *later = holding.min(*restart);
            }
        }
    }
    holding.swap_remove(NOTCHES)
}
