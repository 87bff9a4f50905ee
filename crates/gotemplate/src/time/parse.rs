//! Reads a time in a Go layout.

use super::layout::{Piece, Unit, pieces, shorten};
use super::{MONTHS, Time, WEEKDAYS, Zone};
use crate::strconv::quoted;

#[derive(Default)]
struct Parser<'a> {
    rest: &'a [u8],
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    year_day: Option<i64>,
    clock: [i64; 3],
    nanosecond: u32,
    afternoon: Option<bool>,
    offset: Option<i32>,
    zone_name: String,
}

impl Time {
    pub(crate) fn parse(layout: &[u8], text: &[u8]) -> Result<Self, String> {
        Parser { rest: text, ..Parser::default() }.read(layout).ok_or_else(|| {
            format!("parsing time: the text is not a valid time in the layout {}", quoted(layout))
        })
    }
}

impl Parser<'_> {
    fn read(mut self, layout: &[u8]) -> Option<Time> {
        let mut pieces = pieces(layout);
        let mut previous = None;
        while let Some(piece) = pieces.next() {
            // A run of spaces matches any run of spaces.
            if piece != Piece::Literal(b' ') || previous != Some(piece) {
                self.piece(piece)?;
            }
            previous = Some(piece);
            // Seconds may have a fraction that the layout does not mention.
            if matches!(piece, Piece::Number { unit: Unit::Second, .. })
                && !matches!(
                    pieces.clone().find(|next| !matches!(next, Piece::Literal(_))),
                    Some(Piece::Fraction { .. })
                )
            {
                self.fraction(1, usize::MAX);
            }
        }
        if self.rest.is_empty() { self.time() } else { None }
    }

    fn accept(&mut self, text: &[u8]) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let count = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        (count >= least).then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    /// The index of the name that comes next, in any case.
    fn name(&mut self, names: &[&str], short: bool) -> Option<usize> {
        names.iter().position(|name| {
            let name = shorten(name, short).as_bytes();
            let found =
                self.rest.split_at_checked(name.len()).filter(|(start, _)| start.eq_ignore_ascii_case(name));
            found.inspect(|(_, rest)| self.rest = rest).is_some()
        })
    }

    fn piece(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal(b' ') => {
                (self.accept(b" ") || self.rest.is_empty()).then_some(())?;
                while self.accept(b" ") {}
            }
            Piece::Literal(byte) => self.accept(&[byte]).then_some(())?,
            Piece::Number { unit, fill, width } => self.number(unit, fill, width)?,
            Piece::MonthName { short } => self.month = Some(self.name(&MONTHS, short)? as i64 + 1),
            Piece::WeekdayName { short } => self.name(&WEEKDAYS, short).map(drop)?,
            Piece::Meridiem(words) => {
                self.afternoon = Some(words.iter().position(|word| self.accept(word.as_bytes()))? == 1)
            }
            Piece::ZoneName => self.zone_name()?,
            Piece::Offset { z: true, .. } if self.accept(b"Z") => self.zone_name = "UTC".into(),
            Piece::Offset { colons, parts, .. } => self.offset(colons, parts)?,
            Piece::Fraction { trim: true, .. } => drop(self.fraction(1, usize::MAX)),
            Piece::Fraction { digits, .. } => self.fraction(digits, digits)?,
        }
        Some(())
    }

    fn number(&mut self, unit: Unit, fill: u8, width: usize) -> Option<()> {
        for _ in 1..if fill == b' ' { width } else { 0 } {
            self.accept(b" ");
        }
        let least = if fill == b' ' || unit == Unit::Hour { 1 } else { width };
        let number = self.digits(least, width.max(2))?;
        let within = |range: std::ops::Range<i64>| Some(number).filter(|number| range.contains(number));
        match unit {
            Unit::Year => self.year = number,
            Unit::ShortYear => self.year = number + if number >= 69 { 1900 } else { 2000 },
            Unit::Month => self.month = Some(within(1..13)?),
            Unit::Day => self.day = Some(number),
            Unit::YearDay => self.year_day = Some(number),
            Unit::Hour => self.clock[0] = within(0..24)?,
            Unit::Hour12 => self.clock[0] = within(0..13)?,
            Unit::Minute => self.clock[1] = within(0..60)?,
            Unit::Second => self.clock[2] = within(0..60)?,
        }
        Some(())
    }

    /// Consumes nothing unless a fraction of at least `least` digits comes next.
    fn fraction(&mut self, least: usize, most: usize) -> Option<()> {
        let [b'.' | b',', after @ ..] = self.rest else { return None };
        let count = after.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        (count >= least).then(|| {
            let nine = after[..count].iter().chain(&[b'0'; 9]).take(9);
            self.nanosecond = nine.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
            self.rest = &after[count..];
        })
    }

    fn offset(&mut self, colons: bool, parts: usize) -> Option<()> {
        let sign = if self.accept(b"+") { 1 } else { self.accept(b"-").then_some(-1)? };
        let mut seconds = 0;
        for (index, (scale, most)) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts).enumerate() {
            (index == 0 || !colons || self.accept(b":")).then_some(())?;
            seconds += scale * self.digits(2, 2).filter(|&number| number <= most)?;
        }
        self.offset = Some(sign * seconds as i32);
        Some(())
    }

    /// Go takes anything shaped like an abbreviation, and knows the offset of none but `GMT+n`.
    fn zone_name(&mut self) -> Option<()> {
        let signed_hours = |text: &[u8]| {
            let [b'+' | b'-', after @ ..] = text else { return None };
            let count = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let hours: u8 = str::from_utf8(&after[..count]).ok()?.parse().ok()?;
            (hours <= 23).then_some(1 + count)
        };
        let capitals = self.rest.iter().take(6).take_while(|byte| byte.is_ascii_uppercase()).count();
        let length = match self.rest {
            [b'U', b'T', b'C', ..] => 3,
            [b'G', b'M', b'T', after @ ..] => 3 + signed_hours(after).unwrap_or(0),
            [b'+' | b'-', _, _, ..] => signed_hours(self.rest)?,
            [b'C', b'h', b'S', b'T', ..] | [b'M', b'e', b'S', b'T', ..] => 4,
            text if capitals == 3 || &text[..capitals] == b"WITA" => capitals,
            text if matches!(capitals, 4 | 5) && text[capitals - 1] == b'T' => capitals,
            _ => return None,
        };
        self.zone_name = String::from_utf8_lossy(&self.rest[..length]).into_owned();
        self.rest = &self.rest[length..];
        Some(())
    }

    fn time(mut self) -> Option<Time> {
        if let Some(afternoon) = self.afternoon.filter(|_| self.clock[0] <= 12) {
            self.clock[0] = self.clock[0] % 12 + if afternoon { 12 } else { 0 };
        }
        let date = match self.year_day {
            Some(day) => [self.year, 1, day],
            None => [self.year, self.month.unwrap_or(1), self.day.unwrap_or(1)],
        };
        let zone = match (self.zone_name.as_str(), self.offset) {
            ("UTC", _) | ("", None | Some(0)) => Zone::utc(),
            (name, offset) => Zone::new(name, offset.unwrap_or(0)),
        };
        let mut time = Time::from_civil(date, self.clock, self.nanosecond, zone);
        let stated = [(Unit::Year, Some(self.year)), (Unit::Month, self.month), (Unit::Day, self.day)];
        let exists =
            stated.iter().all(|&(unit, number)| number.is_none_or(|number| number == time.get(unit)));
        if let (Some(hours), None) = (time.zone.name.strip_prefix("GMT"), self.offset) {
            time.zone.offset = hours.parse().unwrap_or(0) * 3600;
        }
        exists.then_some(time)
    }
}
