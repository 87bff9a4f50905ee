//! Go's layouts, which show how to write `Mon Jan 2 15:04:05 MST 2006`.

use super::{MONTHS, Time, WEEKDAYS};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Year,
    ShortYear,
    Month,
    Day,
    YearDay,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Piece {
    Literal(u8),
    /// A number, filled with zeros or spaces to a width.
    Number {
        unit: Unit,
        fill: u8,
        width: usize,
    },
    MonthName {
        short: bool,
    },
    WeekdayName {
        short: bool,
    },
    /// The words for morning and afternoon.
    Meridiem([&'static str; 2]),
    ZoneName,
    /// `parts` counts hours, minutes and seconds; with `z`, UTC is `Z`.
    Offset {
        z: bool,
        colons: bool,
        parts: usize,
    },
    /// With `trim`, trailing zeros are left out.
    Fraction {
        mark: u8,
        digits: usize,
        trim: bool,
    },
}

/// Longer spellings come first.
const NUMBERS: [(&str, Unit, u8, usize); 16] = [
    ("2006", Unit::Year, b'0', 4),
    ("002", Unit::YearDay, b'0', 3),
    ("__2", Unit::YearDay, b' ', 3),
    ("_2", Unit::Day, b' ', 2),
    ("01", Unit::Month, b'0', 2),
    ("02", Unit::Day, b'0', 2),
    ("03", Unit::Hour12, b'0', 2),
    ("04", Unit::Minute, b'0', 2),
    ("05", Unit::Second, b'0', 2),
    ("06", Unit::ShortYear, b'0', 2),
    ("15", Unit::Hour, b'0', 2),
    ("1", Unit::Month, b'0', 1),
    ("2", Unit::Day, b'0', 1),
    ("3", Unit::Hour12, b'0', 1),
    ("4", Unit::Minute, b'0', 1),
    ("5", Unit::Second, b'0', 1),
];

const WORDS: [(&str, Piece); 7] = [
    ("January", Piece::MonthName { short: false }),
    ("Jan", Piece::MonthName { short: true }),
    ("Monday", Piece::WeekdayName { short: false }),
    ("Mon", Piece::WeekdayName { short: true }),
    ("MST", Piece::ZoneName),
    ("PM", Piece::Meridiem(["AM", "PM"])),
    ("pm", Piece::Meridiem(["am", "pm"])),
];

const OFFSETS: [(&str, usize); 5] = [("070000", 3), ("07:00:00", 3), ("0700", 2), ("07:00", 2), ("07", 1)];

/// The first piece of a layout, and its length.
fn first_piece(layout: &[u8]) -> Option<(Piece, usize)> {
    let (&first, after) = layout.split_first()?;
    let starts = |spelling: &str| layout.starts_with(spelling.as_bytes());
    let is_word = |spelling: &str| {
        starts(spelling)
            && !(matches!(spelling, "Jan" | "Mon") && layout.get(3).is_some_and(u8::is_ascii_lowercase))
    };
    if let Some(&(spelling, unit, fill, width)) =
        NUMBERS.iter().find(|number| starts(number.0) && !starts("_2006"))
    {
        return Some((Piece::Number { unit, fill, width }, spelling.len()));
    }
    if let Some(&(spelling, piece)) = WORDS.iter().find(|word| is_word(word.0)) {
        return Some((piece, spelling.len()));
    }
    match (first, after.first()) {
        (b'-' | b'Z', _) => {
            if let Some(&(spelling, parts)) =
                OFFSETS.iter().find(|offset| after.starts_with(offset.0.as_bytes()))
            {
                return Some((
                    Piece::Offset { z: first == b'Z', colons: spelling.contains(':'), parts },
                    1 + spelling.len(),
                ));
            }
        }
        (b'.' | b',', Some(digit @ (b'0' | b'9'))) => {
            let digits = after.iter().take_while(|next| *next == digit).count();
            if !after.get(digits).is_some_and(u8::is_ascii_digit) {
                return Some((Piece::Fraction { mark: first, digits, trim: *digit == b'9' }, 1 + digits));
            }
        }
        _ => {}
    }
    Some((Piece::Literal(first), 1))
}

pub(super) fn pieces(mut layout: &[u8]) -> impl Iterator<Item = Piece> + Clone {
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(layout)?;
        layout = &layout[length..];
        Some(piece)
    })
}

pub(super) fn shorten(name: &str, short: bool) -> &str {
    if short { &name[..3] } else { name }
}

impl Time {
    pub(super) fn get(&self, unit: Unit) -> i64 {
        let (year, civil) = self.civil();
        match unit {
            Unit::Year => year,
            Unit::ShortYear => year.max(0) % 100,
            Unit::Month => civil.month().into(),
            Unit::Day => civil.day().into(),
            Unit::YearDay => civil.day_of_year().into(),
            Unit::Hour => civil.hour().into(),
            Unit::Hour12 => (i64::from(civil.hour()) + 11) % 12 + 1,
            Unit::Minute => civil.minute().into(),
            Unit::Second => civil.second().into(),
        }
    }

    /// Sunday is zero.
    pub(super) fn weekday(&self) -> usize {
        self.civil().1.weekday().to_sunday_zero_offset() as usize
    }

    pub(crate) fn format(&self, layout: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(layout.len() + 16);
        for piece in pieces(layout) {
            match piece {
                Piece::Literal(byte) => out.push(byte),
                _ => out.extend_from_slice(self.piece(piece).as_bytes()),
            }
        }
        out
    }

    fn piece(&self, piece: Piece) -> String {
        match piece {
            Piece::Literal(byte) => char::from(byte).into(),
            Piece::Number { unit, fill: b' ', width } => format!("{:width$}", self.get(unit)),
            Piece::Number { unit, width, .. } => {
                format!("{:01$}", self.get(unit), width + usize::from(self.get(unit) < 0))
            }
            Piece::MonthName { short } => shorten(MONTHS[self.get(Unit::Month) as usize - 1], short).into(),
            Piece::WeekdayName { short } => shorten(WEEKDAYS[self.weekday()], short).into(),
            Piece::Meridiem(words) => words[usize::from(self.get(Unit::Hour) >= 12)].into(),
            Piece::ZoneName if self.zone.name.is_empty() => {
                self.piece(Piece::Offset { z: false, colons: false, parts: 2 })
            }
            Piece::ZoneName => self.zone.name.clone(),
            Piece::Offset { z: true, .. } if self.zone.offset == 0 => "Z".into(),
            Piece::Offset { colons, parts, .. } => {
                let size = self.zone.offset.unsigned_abs();
                let numbers = [size / 3600, size / 60 % 60, size % 60].map(|number| format!("{number:02}"));
                let sign = if self.zone.offset <= -60 { '-' } else { '+' };
                format!("{sign}{}", numbers[..parts].join(if colons { ":" } else { "" }))
            }
            Piece::Fraction { mark, digits, trim } => {
                let mark = char::from(mark);
                let text = format!("{mark}{:09}", self.nanosecond);
                let text = &text[..=digits.min(9)];
                if trim { text.trim_end_matches('0').trim_end_matches(mark) } else { text }.into()
            }
        }
    }
}
