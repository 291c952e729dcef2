//! Numbers as dashboards and spreadsheets write them: `1.2 K`, `1 234,5`, `15 ops/s`.

use std::borrow::Cow;

use anyhow::bail;

use super::table::Cell;

const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const PREFIXES: [(&str, f64); 14] = [
    ("", 1.0),
    ("m", 1e-3),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("Mil", 1e6),
    ("G", 1e9),
    ("Bil", 1e9),
    ("T", 1e12),
    ("Tri", 1e12),
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
];
/// Grafana's short names for what is counted, and its abbreviations of whole rates.
const NOUNS: [&str; 11] = [
    "", "b", "c", "io", "op", "ops", "rd", "wr", "req", "rec", "msg",
];
const RATES: [(&str, f64); 14] = [
    ("cps", 1.0),
    ("eps", 1.0),
    ("iops", 1.0),
    ("mps", 1.0),
    ("qps", 1.0),
    ("reqps", 1.0),
    ("rps", 1.0),
    ("tps", 1.0),
    ("wps", 1.0),
    ("cpm", 60.0),
    ("opm", 60.0),
    ("reqpm", 60.0),
    ("rpm", 60.0),
    ("wpm", 60.0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The decimal mark, and the mark between thousands.
    fn marks(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }
}

/// A number whose decimal mark is not known yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Number<'a> {
    digits: &'a str,
    factor: f64,
    /// The seconds that it counts records over, if its unit says.
    pub per_s: Option<f64>,
}

/// What stands for a value that was not measured. A spreadsheet's errors begin with `#`.
pub(super) fn is_missing(text: &str) -> bool {
    let words = [
        "",
        "-",
        "–",
        "nan",
        "null",
        "none",
        "na",
        "n/a",
        "undefined",
        "no data",
    ];
    text.starts_with('#') || words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub(super) fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit.trim().to_lowercase().as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    })
}

/// The seconds in a heading such as `orders/min` or `Orders per hour`.
pub(super) fn per_in_heading(heading: &str) -> Option<f64> {
    let heading = heading
        .to_lowercase()
        .replace('_', " ")
        .replace('/', " per ");
    let (_, after) = heading.rsplit_once("per ")?;
    seconds_in(after.trim().split(|c: char| !c.is_alphanumeric()).next()?)
}

impl<'a> Number<'a> {
    pub(super) fn read(text: &'a str) -> Option<Self> {
        let is_digit = |c: char| c.is_ascii_digit();
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let mut unit =
            unsigned.trim_start_matches(|c| is_digit(c) || ".,".contains(c) || SPACES.contains(&c));
        if let Some(exponent) = unit.strip_prefix(['e', 'E']) {
            let exponent = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
            if exponent.starts_with(is_digit) {
                unit = exponent.trim_start_matches(is_digit);
            }
        }
        let digits = text.strip_suffix(unit)?.trim_end();
        let (factor, per_s) = read_unit(unit.trim())?;
        digits.contains(is_digit).then_some(Self {
            digits,
            factor,
            per_s,
        })
    }

    pub(super) fn value(self, decimal: Decimal) -> Option<f64> {
        let (mark, thousands) = decimal.marks();
        let end = (self.digits.find([mark, 'e', 'E'])).unwrap_or(self.digits.len());
        let (whole, rest) = self.digits.split_at(end);
        let is_gap = |c: char| c == thousands || SPACES.contains(&c);
        let (mut groups, mut digits) = (whole.split(is_gap), Cow::Borrowed(self.digits));
        if let (Some(first), Some(last)) = (groups.next(), groups.next_back()) {
            let first = first.trim_start_matches(['-', '+']);
            // India groups the higher digits in twos.
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups.all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3;
            if !is_grouped {
                return None;
            }
            digits = (whole.replace(is_gap, "") + rest).into();
        }
        if decimal == Decimal::Comma && rest.contains(mark) {
            digits = digits.replace(mark, ".").into();
        }
        let number: f64 = digits.parse().ok()?;
        Some(number * self.factor).filter(|number| number.is_finite())
    }
}

/// The factor of its prefix, and the seconds that it counts over.
fn read_unit(unit: &str) -> Option<(f64, Option<f64>)> {
    if unit.is_empty() {
        return Some((1.0, None));
    }
    let (counted, per_s) = match unit.split_once('/').or(unit.split_once("per ")) {
        Some((counted, per)) => (counted.trim(), Some(seconds_in(per)?)),
        None => (unit, None),
    };
    let is_word = |word: &str| word.len() >= 3 && word.chars().all(char::is_alphabetic);
    let known = PREFIXES.into_iter().find_map(|(prefix, factor)| {
        let rest = counted.strip_prefix(prefix)?;
        let noun = rest.trim().to_lowercase();
        if let Some(&(_, per_s)) = RATES.iter().find(|(rate, _)| *rate == noun) {
            return Some((factor, Some(per_s)));
        }
        // Alone, B may be billions or bytes.
        let is_noun = NOUNS.contains(&noun.as_str()) && (noun != "b" || per_s.is_some());
        let is_apart = rest.starts_with(char::is_whitespace) && is_word(&noun);
        (is_noun || is_apart).then_some((factor, per_s))
    });
    known.or((per_s.is_some() && is_word(counted)).then_some((1.0, per_s)))
}

/// The decimal mark of a file. `1,234` could have either, and then the separator is the only clue.
pub(super) fn decimal_mark<'a>(
    cells: impl Iterator<Item = Cell<'a>>,
    separator: u8,
    notes: &mut Vec<String>,
) -> anyhow::Result<Decimal> {
    let (mut point, mut comma, mut unclear) = (None, None, None);
    for cell in cells.filter(|cell| cell.text.contains(['.', ','])) {
        let Some(number) = Number::read(cell.text) else {
            continue;
        };
        match (number.value(Decimal::Point), number.value(Decimal::Comma)) {
            (Some(_), None) => point = point.or(Some(cell)),
            (None, Some(_)) => comma = comma.or(Some(cell)),
            (Some(_), Some(_)) => unclear = unclear.or(Some(cell)),
            (None, None) => {}
        }
    }
    match (point, comma, unclear) {
        (Some(point), Some(comma), _) => {
            bail!("{comma} has a decimal comma, but {point} has a decimal point; write them alike")
        }
        (None, Some(_), _) => Ok(Decimal::Comma),
        (Some(_), None, _) | (None, None, None) => Ok(Decimal::Point),
        (None, None, Some(cell)) if separator != b';' && cell.text.contains('.') => {
            Ok(Decimal::Point)
        }
        (None, None, Some(cell)) if separator == b',' => {
            notes.push(format!(
                "{cell} is read as thousands; pass --decimal comma if that is a decimal comma"
            ));
            Ok(Decimal::Point)
        }
        (None, None, Some(cell)) => bail!(
            "{cell} may have a decimal mark or a mark between thousands; pass --decimal point or --decimal comma"
        ),
    }
}
