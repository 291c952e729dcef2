//! Files as tools write them. All the data is made up.

use jiff::tz::TimeZone;
use weir_core::time::Time;
use weir_simulator::Traffic;
use weir_simulator::export::{self, DateOrder, Decimal, Options};

/// 2026-03-13 23:50:00 UTC.
const START_S: i64 = 1_773_445_800;
const TIMES: [&str; 3] = [
    "2026-03-13 23:50:00",
    "2026-03-13 23:55:00",
    "2026-03-14 00:00:00",
];
const RATES: [&str; 3] = ["1200.5", "900", "15000"];

fn expected() -> Traffic {
    let samples = [(0, 1200.5), (300, 900.0), (600, 15_000.0)];
    let samples = samples.map(|(second, rate)| (Time::from_secs(START_S + second), rate));
    Traffic::sum(&[samples.to_vec()]).expect("it is traffic")
}

fn file(header: &str, separator: &str, times: [&str; 3], rates: [&str; 3]) -> String {
    let lines = times
        .iter()
        .zip(rates)
        .map(|(time, rate)| format!("{time}{separator}{rate}\n"));
    format!("{header}\n{}", lines.collect::<String>())
}

#[track_caller]
fn assert_read_with(text: &str, options: &Options) -> Vec<String> {
    let (traffic, notes) = export::read(text, options, &TimeZone::UTC)
        .unwrap_or_else(|error| panic!("{error:#}\n{text}"));
    let expected = expected();
    assert_eq!(
        (traffic.start(), traffic.length()),
        (expected.start(), expected.length()),
        "{text}"
    );
    for (read, meant) in traffic.rates().iter().zip(expected.rates()) {
        assert!(
            (read / meant - 1.0).abs() < 1e-9,
            "{read} for {meant} in\n{text}"
        );
    }
    notes
}

#[track_caller]
fn assert_read(text: &str) -> Vec<String> {
    assert_read_with(text, &Options::default())
}

#[track_caller]
fn assert_refused(text: &str, parts: &[&str]) {
    let error = export::read(text, &Options::default(), &TimeZone::UTC)
        .expect_err(text)
        .to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn times_are_read_in_each_usual_form() {
    for times in [
        TIMES,
        [
            "2026-03-13T23:50:00.000Z",
            "2026-03-14T01:55:00+02:00",
            "2026-03-13T19:00:00-0500",
        ],
        [
            "2026-03-13 23:50:00 +0000 UTC",
            "2026-03-13 23:55:00 UTC",
            "2026-03-14 00:00:00+00",
        ],
        ["1773445800", "1773446100", "1773446400"],
        ["1773445800.000", "1773446100.000", "1.7734464e9"],
        ["1773445800000", "1773446100000", "1773446400000"],
        [
            "1773445800000000000",
            "1773446100000000000",
            "1773446400000000000",
        ],
        ["46094.99305556", "46094.99652778", "46095"],
        ["13/03/2026 23:50", "13/03/2026 23:55", "14/03/2026"],
        [
            "3/13/26 11:50 PM",
            "3/13/26 11:55:00 pm",
            "3/14/26 12:00 AM",
        ],
        ["13.03.2026 23:50", "13.03.2026 23:55", "14.03.2026 0:00"],
        ["2026/3/13 23:50", "2026/3/13 23:55", "2026/3/14 00:00"],
        [
            "13 Mar 2026 23:50",
            "13-Mar-26 23:55",
            "Sat 14 March 2026 00:00:00 GMT",
        ],
        [
            "\"Mar 13, 2026 @ 23:50:00.000\"",
            "\"March 13, 2026 23:55\"",
            "Mar 14 2026",
        ],
    ] {
        assert_eq!(
            assert_read(&file("Time,orders", ",", times, RATES)),
            [""; 0]
        );
    }
    assert_read(&file(
        "Date,Time,orders",
        ",",
        ["2026-03-13,23:50", "2026-03-13,23:55", "2026-03-14,00:00"],
        RATES,
    ));
}

#[test]
fn time_elapsed_starts_at_zero() {
    let text = "minutes,rate\n0,5\n1,5\n90,5";
    let (traffic, _) = export::read(text, &Options::default(), &TimeZone::UTC).unwrap();
    assert_eq!(
        (traffic.start(), traffic.length().as_secs()),
        (Time::default(), 5400)
    );
    assert_refused("step,rate\n0,5\n1,5\n", &["`0` on line 2", "`seconds`"]);
}

#[test]
fn numbers_are_read_with_their_units() {
    for rates in [
        ["1.2005 K", "900", "0.015 Mil"],
        ["1.2005K ops/s", "900 ops/s", "15 kops/s"],
        ["1200.5 req/s", "900 messages/s", "15 K orders/s"],
        ["72030 ops/m", "54K rpm", "54 M records/h"],
        ["1.2005e3", "900000 mops/s", "1.5E+04"],
        ["\"1,200.5\"", "900", "\"15,000\""],
    ] {
        assert_read(&file("Time,orders", ",", TIMES, rates));
    }
    for rates in [
        ["1200,5", "900", "15000"],
        ["1.200,5", "900", "15.000"],
        ["1\u{a0}200,5", "0,9 K", "15 000"],
    ] {
        assert_read(&file("Zeit;Aufträge", ";", TIMES, rates));
    }
    let by_minute = ["72030", "54000", "900000"];
    assert_read(&file("Time,Orders per minute", ",", TIMES, by_minute));
    assert_read(&file("Time,Orders\nUTC,1/min", ",", TIMES, by_minute));
    let per = Some(std::time::Duration::from_mins(1));
    assert_read_with(
        &file("Time,n", ",", TIMES, by_minute),
        &Options {
            per,
            ..Options::default()
        },
    );
}

#[test]
fn the_table_is_found_among_what_surrounds_it() {
    let clean = file("Time,orders", ",", TIMES, RATES);
    for text in [
        format!("sep=;\r\n{}", clean.replace(',', ";").replace('\n', "\r\n")),
        clean.replace(',', "\t").replace('\n', "\r"),
        format!("Orders, last week\nFrom,2026-03-07\nRows,3\n\n{clean},\nTotal,17100.5\n"),
        format!("```csv\n{clean}```\n"),
        file("", ",", TIMES, RATES),
        file("orders,Time", ",", RATES, TIMES),
        file(
            ",Time,orders,remark",
            ",",
            ["0,1773445800", "1,1773446100", "2,1773446400"],
            ["1200.5,", "900,a", "15000,b"],
        ),
        file(
            "Time,orders",
            ",",
            [TIMES[2], TIMES[1], TIMES[0]],
            [RATES[2], RATES[1], RATES[0]],
        ),
        format!("{clean}{clean}"),
        format!("{clean}{}", clean.replace(',', " ,\u{a0}")),
    ] {
        assert_eq!(assert_read(&text), [""; 0]);
    }
}

#[test]
fn many_headings_above_many_remarks_are_not_multiplied() {
    let header = format!(
        "sep=,\nTime,orders{}{}",
        ",".repeat(50_000),
        "\nremark".repeat(50_000)
    );
    assert_read(&file(&header, ",", TIMES, RATES));
}

#[test]
fn a_gap_is_bridged_and_mentioned() {
    let text = "seconds,rate\n0,\n60,10\n120,10\n180,NaN\n240,null\n300,40\n360,40\n";
    let (traffic, notes) = export::read(text, &Options::default(), &TimeZone::UTC).unwrap();
    assert!((traffic.mean() - 25.0).abs() < 1e-9);
    assert_eq!(
        notes,
        ["a gap of 3 min in the traffic is bridged with a straight line"]
    );
}

#[test]
fn parts_of_one_thing_are_added_up_and_other_series_have_to_be_chosen() {
    let parts = ["1000,200.5", "400,500", "5000,10000"];
    for header in [
        "Time,0,1",
        "Time,partition 0,partition 1",
        "Time,in{zone=a},in{zone=b}",
    ] {
        let notes = assert_read(&file(header, ",", TIMES, parts));
        assert!(notes[0].contains("sum of 2 series"), "{notes:?}");
    }
    let regions = file("Time,eu,us", ",", TIMES, parts);
    assert_refused(&regions, &["line 2", "`eu`, `us`", "--series", "--sum"]);
    assert_read_with(
        &regions,
        &Options {
            sum: true,
            ..Options::default()
        },
    );

    let series = vec!["Orders".to_owned()];
    let orders = Options {
        series,
        ..Options::default()
    };
    assert_read_with(&file("Time,errors,orders", ",7,", TIMES, RATES), &orders);
    let long = file("Time;Series;Value", ";orders;", TIMES, RATES)
        + &file("", ";errors;", TIMES, ["7"; 3]);
    assert_read_with(&long, &orders);
    assert_refused(&long, &["`errors`, `orders`"]);
    let first = file(
        "timestamp,partition,value",
        ",0,",
        TIMES,
        ["1000", "400", "5000"],
    );
    assert_read(&(first + &file("", ",1,", TIMES, ["200.5", "500", "10000"])));
}

#[test]
fn a_counter_becomes_its_rate_across_a_reset() {
    let totals = (0..60).map(|minute| format!("{minute},{}\n", minute % 40 * 600));
    let text = format!("minutes,records_total\n{}", totals.collect::<String>());
    let (traffic, _) = export::read(&text, &Options::default(), &TimeZone::UTC).unwrap();
    assert!(
        traffic
            .rates()
            .iter()
            .all(|rate| (rate - 10.0).abs() < 1e-9)
    );
}

#[test]
fn the_hour_that_comes_twice_is_told_apart_in_its_zone() {
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let times = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"];
    let mut lines: Vec<_> = (times.iter().zip(1..))
        .map(|(time, rate)| format!("2026-10-25 {time},{rate}"))
        .collect();
    assert_refused(
        &lines.join("\n"),
        &["`4` on line 4", "`2` on line 2", "time-zone"],
    );
    for _ in ["ascending", "descending"] {
        let (traffic, _) = export::read(&lines.join("\n"), &Options::default(), &berlin).unwrap();
        assert_eq!(traffic.length().as_secs(), 150 * 60);
        assert!(traffic.rates().is_sorted());
        lines.reverse();
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_refused_with_its_fix() {
    let one_day = "Time,n\n01/02/2026 10:00,5\n01/02/2026 11:00,6\n";
    assert_refused(
        one_day,
        &[
            "`01/02/2026 10:00` on line 2",
            "1 February",
            "2 January",
            "--dates",
        ],
    );
    let start = |text: &str, options| {
        export::read(text, &options, &TimeZone::UTC)
            .unwrap()
            .0
            .start()
            .to_string()
    };
    let dates = Some(DateOrder::MonthFirst);
    assert_eq!(
        start(
            one_day,
            Options {
                dates,
                ..Options::default()
            }
        ),
        "2026-01-02T10:00:00Z"
    );
    let two_days = format!("{one_day}02/02/2026 00:00,7\n");
    assert_eq!(start(&two_days, Options::default()), "2026-02-01T10:00:00Z");

    let marks = file("Time;n", ";", TIMES, ["1.200", "900", "15.000"]);
    assert_refused(&marks, &["`1.200` on line 2", "--decimal"]);
    let options = Options {
        decimal: Some(Decimal::Comma),
        ..Options::default()
    };
    assert!(
        export::read(&marks, &options, &TimeZone::UTC)
            .unwrap()
            .0
            .peak()
            > 14_000.0
    );
}

#[test]
fn bad_input_is_refused_with_its_line_and_value() {
    for (rates, parts) in [
        (["5", "about 6", "7"], ["`about 6` on line 4", "not a rate"]),
        (["5 ms", "6 ms", "7 ms"], ["`5 ms` on line 3", "not a rate"]),
        (["5", "6", "+Inf"], ["`+Inf` on line 5", "not a rate"]),
        (["5", "-6", "7"], ["`-6` on line 4", "negative"]),
        (["5", "6,5", "7"], ["`5` on line 4", "no column"]),
        (
            ["5.5", "\"6,5\"", "7"],
            ["`6,5` on line 4", "`5.5` on line 3"],
        ),
        (["0", "0", "0"], ["zero", "throughout"]),
    ] {
        assert_refused(&file("Time,n\n", ",", TIMES, rates), &parts);
    }
    let times = |last| file("Time,n", ",", [TIMES[0], TIMES[1], last], RATES);
    assert_refused(
        &times("2026-02-30 00:00"),
        &["`2026-02-30 00:00` on line 4"],
    );
    assert_refused(&times("2062-03-14 00:00"), &["at most 100 d"]);
    assert_refused("", &["empty"]);
    assert_refused("Time,n\n", &["no line has both"]);
    assert_refused("Time,n\n2026-03-13 23:50,5\n", &["at least 10 s"]);
}
