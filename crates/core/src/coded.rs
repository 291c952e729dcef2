//! A quantity as its logarithm in two bytes: up to 10^13, to within 0.03%. The code 0 is for none.

const CODES_AN_E_FOLD: f64 = 2048.0;

pub(crate) fn encode(value: Option<f64>) -> u16 {
    let code = |value: f64| (value.max(0.0).ln_1p() * CODES_AN_E_FOLD + 1.5) as u16;
    value.map_or(0, code)
}

pub(crate) fn decode(code: u16) -> Option<f64> {
    Some((f64::from(code.checked_sub(1)?) / CODES_AN_E_FOLD).exp_m1())
}

/// For showing: of the numbers that a code stands for, a whole one is the likeliest.
pub(crate) fn decode_round(code: u16) -> Option<f64> {
    let value = decode(code)?;
    let whole = Some(value.round()).filter(|&whole| encode(Some(whole)) == code);
    whole.or(Some(value))
}
