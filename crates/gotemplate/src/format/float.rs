//! Go's ways of writing a `float64`.

use super::Printer;
use crate::Fault;
use crate::error::bail;

/// Past this many places every digit of a `float64` is zero, and Rust's formatter takes no more than 65,535.
const EXACT_PLACES: usize = 1100;

/// `%v`: a million is `1e+06`.
pub(crate) fn shortest_float(number: f64) -> String {
    let mut printer = Printer::default();
    printer.float(number, 'v');
    crate::text::lossy(&printer.out).into_owned()
}

/// As `encoding/json` writes it: a million is `1000000`.
pub(crate) fn json_float(number: f64) -> Result<String, Fault> {
    if !number.is_finite() {
        bail!("json: unsupported value: {}", shortest_float(number));
    }
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return Ok(number.to_string());
    }
    let (mantissa, exponent) = scientific(number, None);
    Ok(format!("{mantissa}e{exponent:+}"))
}

/// The mantissa as `d.ddd`, with `places` decimals or as few as identify the number, and the exponent.
fn scientific(number: f64, places: Option<usize>) -> (String, i32) {
    let text = match places {
        Some(places) => format!("{number:.*e}", places.min(EXACT_PLACES)),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let zeros = "0".repeat(places.unwrap_or(0).saturating_sub(EXACT_PLACES));
    (mantissa.to_owned() + &zeros, exponent.parse().unwrap_or(0))
}

fn fixed(number: f64, places: usize) -> String {
    format!("{number:.*}", places.min(EXACT_PLACES)) + &"0".repeat(places.saturating_sub(EXACT_PLACES))
}

fn general(number: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|precision| precision.clamp(1, EXACT_PLACES));
    let (mantissa, exponent) = scientific(number, precision.map(|precision| precision - 1));
    let without_zeros = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match precision {
        _ if exponent < -4 || exponent >= precision.unwrap_or(6) as i32 => {
            format!("{}e{exponent:+03}", without_zeros(&mantissa))
        }
        Some(precision) => without_zeros(&fixed(number, (precision as i32 - 1 - exponent) as usize)),
        None => number.to_string(),
    }
}

/// The number as `mantissa * 2^exponent`.
fn decompose(number: f64) -> (u64, i32) {
    let (fraction, biased) = (number.to_bits() & ((1 << 52) - 1), (number.to_bits() >> 52) as i32);
    if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) }
}

fn hexadecimal(number: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = decompose(number);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent += 52 - shift as i32;
    }
    if let Some(places @ ..13) = precision {
        let unit = (1u64 << (52 - 4 * places)) as f64;
        mantissa = ((mantissa as f64 / unit).round_ties_even() * unit) as u64;
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let mut fraction = format!("{:013x}", mantissa & ((1 << 52) - 1)).trim_end_matches('0').to_owned();
    fraction += &"0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}p{exponent:+03}", mantissa >> 52)
}

/// The `#` flag: keep the point, and fill with zeros up to `digits` significant characters.
fn alternate(text: &str, digits: usize, exponent_mark: char) -> String {
    let (body, tail) = text.split_at(text.find(exponent_mark).unwrap_or(text.len()));
    let significant = body.chars().filter(|&digit| digit != '.').skip_while(|&digit| digit == '0').count();
    let missing = digits.saturating_sub(significant + usize::from(body == "0"));
    format!("{body}{}{}{tail}", if body.contains('.') { "" } else { "." }, "0".repeat(missing))
}

fn is_float_verb(verb: char) -> bool {
    matches!(verb, 'v' | 'b' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'x' | 'X')
}

impl Printer {
    pub(super) fn float(&mut self, number: f64, verb: char) -> bool {
        if !is_float_verb(verb) {
            return false;
        }
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let name = if number.is_nan() { "NaN" } else { "Inf" };
            let sign = if sign.is_empty() && !number.is_nan() { "+" } else { sign };
            self.pad_with(b' ', [sign, name].concat().as_bytes());
            return true;
        }
        let digits = self.float_digits(number.abs(), verb);
        let zero_filled = self.spec.width.filter(|_| self.spec.zero && !self.spec.minus);
        let zeros = zero_filled.unwrap_or(0).saturating_sub(sign.len() + digits.len());
        self.pad([sign, &"0".repeat(zeros), &digits].concat());
        true
    }

    fn float_digits(&self, magnitude: f64, verb: char) -> String {
        let precision = self.spec.precision;
        let mut text = match verb {
            'b' => {
                let (mantissa, exponent) = decompose(magnitude);
                return format!("{mantissa}p{exponent:+}");
            }
            'e' | 'E' => {
                let (mantissa, exponent) = scientific(magnitude, precision.or(Some(6)));
                format!("{mantissa}e{exponent:+03}")
            }
            'f' | 'F' => fixed(magnitude, precision.unwrap_or(6)),
            'x' | 'X' => hexadecimal(magnitude, precision),
            _ => general(magnitude, precision),
        };
        if self.spec.sharp {
            let digits = if matches!(verb, 'v' | 'g' | 'G' | 'x') { precision.unwrap_or(6) } else { 0 };
            text = alternate(&text, digits, if matches!(verb, 'x' | 'X') { 'p' } else { 'e' });
        }
        if verb.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        text
    }

    pub(super) fn complex(&mut self, real: f64, imaginary: f64, verb: char) -> bool {
        if !is_float_verb(verb) {
            return false;
        }
        self.push("(");
        self.float(real, verb);
        let plus = std::mem::replace(&mut self.spec.plus, true);
        self.float(imaginary, verb);
        self.spec.plus = plus;
        self.push("i)");
        true
    }
}
