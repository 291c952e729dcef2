//! Times in which no job is rescaled.

use std::fmt;
use std::str::FromStr;

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use jiff::civil;
use jiff::tz::TimeZone;

use crate::time::Time;

/// Local times in which no job is rescaled, in Flink's syntax: a Quartz cron expression, a daily
/// range such as `9:30:00-11:00:00`, or one of each joined by `&&`, when both must hold.
#[derive(Clone, Debug, PartialEq)]
pub struct ExcludedPeriod {
    text: String,
    cron: Option<Cron>,
    daily: Option<DailyRange>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExcludedPeriodError {
    #[error("`{0}` is not a daily range such as `9:30:00-11:00:00`")]
    Daily(String),
    #[error("`{text}` is not a Quartz cron expression such as `* * 9-16 ? * MON-FRI`: {cause}")]
    Cron { text: String, cause: String },
    #[error("`&&` joins one cron expression and one daily range, and `{0}` has two of a kind")]
    Repeated(String),
}

impl ExcludedPeriod {
    pub fn contains(&self, time: Time, zone: &TimeZone) -> bool {
        let Ok(timestamp) = jiff::Timestamp::from_second(time.as_millis().div_euclid(1000)) else {
            return false;
        };
        let local = zone.to_datetime(timestamp);
        let on_cron = |cron: &Cron| cron.is_time_matching(&local).unwrap_or(false);
        self.daily.is_none_or(|daily| daily.contains(local.time()))
            && self.cron.as_ref().is_none_or(on_cron)
    }
}

impl FromStr for ExcludedPeriod {
    type Err = ExcludedPeriodError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut period = Self {
            text: text.trim().to_owned(),
            cron: None,
            daily: None,
        };
        for part in text.split("&&").map(str::trim) {
            let repeated = if part.contains(':') {
                let range = DailyRange::parse(part)
                    .ok_or_else(|| ExcludedPeriodError::Daily(part.to_owned()))?;
                period.daily.replace(range).is_some()
            } else {
                period.cron.replace(quartz(part)?).is_some()
            };
            if repeated {
                return Err(ExcludedPeriodError::Repeated(period.text));
            }
        }
        Ok(period)
    }
}

impl fmt::Display for ExcludedPeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn quartz(text: &str) -> Result<Cron, ExcludedPeriodError> {
    let parser = CronParser::builder()
        .seconds(Seconds::Required)
        .alternative_weekdays(true)
        .sloppy_ranges(true)
        .build();
    parser
        .parse(text)
        .map_err(|cause| ExcludedPeriodError::Cron {
            text: text.to_owned(),
            cause: cause.to_string(),
        })
}

/// Both ends are included. A range that ends before it starts runs over midnight.
#[derive(Clone, Copy, Debug, PartialEq)]
struct DailyRange {
    start: civil::Time,
    end: civil::Time,
}

impl DailyRange {
    fn parse(text: &str) -> Option<Self> {
        let time_of_day = |text: &str| {
            let text = text.trim();
            civil::Time::strptime("%H:%M:%S", text)
                .or_else(|_| civil::Time::strptime("%H:%M", text))
                .ok()
        };
        let (start, end) = text.split_once('-')?;
        Some(Self {
            start: time_of_day(start)?,
            end: time_of_day(end)?,
        })
    }

    fn contains(self, time: civil::Time) -> bool {
        if self.start <= self.end {
            self.start <= time && time <= self.end
        } else {
            self.start <= time || time <= self.end
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1 January 2027 is a Friday.
    fn holds(period: &str, utc: &str) -> bool {
        let time = Time::from_secs(utc.parse::<jiff::Timestamp>().unwrap().as_second());
        let period: ExcludedPeriod = period.parse().unwrap();
        period.contains(time, &TimeZone::UTC)
    }

    #[test]
    fn a_daily_range_includes_its_ends_and_may_span_midnight() {
        assert!(holds("9:30:0-11:00:00", "2027-01-01T09:30:00Z"));
        assert!(holds("9:30-11:00", "2027-01-01T11:00:00Z"));
        assert!(!holds("9:30:00-11:00:00", "2027-01-01T11:00:01Z"));
        assert!(holds("22:00:00-6:00:00", "2027-01-01T01:00:00Z"));
        assert!(!holds("22:00:00-6:00:00", "2027-01-01T12:00:00Z"));
    }

    #[test]
    fn weekdays_count_from_sunday_as_in_quartz() {
        assert!(holds("* * * ? * 6", "2027-01-01T10:00:00Z"));
        assert!(!holds("* * * ? * 6", "2027-01-02T10:00:00Z"));
    }

    #[test]
    fn joined_parts_must_both_hold() {
        let period = "9:00:00-17:00:00 && * * * ? * MON-FRI";
        assert!(holds(period, "2027-01-01T10:00:00Z"));
        assert!(!holds(period, "2027-01-01T18:00:00Z"));
        assert!(!holds(period, "2027-01-02T10:00:00Z"));
    }

    #[test]
    fn times_are_local() {
        let period: ExcludedPeriod = "1:00:00-3:00:00".parse().unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        assert!(period.contains(Time::from_secs(0), &zone));
        assert!(!period.contains(Time::from_secs(0), &TimeZone::UTC));
    }

    #[test]
    fn a_bad_period_is_named() {
        let error = |text: &str| text.parse::<ExcludedPeriod>().unwrap_err().to_string();
        assert!(error("9:00:00-25:00:00").contains("not a daily range"));
        assert!(error("* * * * *").contains("not a Quartz cron expression"));
        assert!(error("").contains("not a Quartz cron expression"));
        assert!(error("1:00-2:00 && 3:00-4:00").contains("two of a kind"));
    }
}
