//! Float arithmetic, which Sprig does in decimal: `addf 0.1 0.2` is `0.3`.

use num_bigint::{BigInt, Sign};

use super::numbers::to_float;
use crate::Param::Any;
use crate::error::bail;
use crate::function::CallResult;
use crate::{Fault, Function as F, Value, format, limits};

pub(super) static FUNCTIONS: &[F] = &[
    F::new("add1f", &[Any], |a| fold(&Value::int(1), a.rest(0), Decimal::add)),
    F::new("addf", &[], |a| fold(&Value::Nil, a.rest(0), Decimal::add)).variadic(Any),
    F::new("subf", &[Any], |a| fold(a.value(0), a.rest(1), Decimal::subtract)).variadic(Any),
    F::new("mulf", &[Any], |a| fold(a.value(0), a.rest(1), Decimal::multiply)).variadic(Any),
    F::new("divf", &[Any], |a| fold(a.value(0), a.rest(1), Decimal::divide)).variadic(Any),
];

/// A quotient is rounded to this many places.
const DIVISION_PLACES: i64 = 16;

/// `digits * 10^exponent`
struct Decimal {
    digits: BigInt,
    exponent: i64,
}

type Operation = fn(Decimal, Decimal) -> Result<Decimal, Fault>;

fn fold(first: &Value, rest: &[Value], operation: Operation) -> CallResult {
    let result = rest.iter().try_fold(Decimal::new(first)?, |total, value| {
        let size = (total.digits.bits() + 4 * total.exponent.unsigned_abs()) as usize / 64;
        limits::spend(30 + size * size)?;
        operation(total, Decimal::new(value)?)
    })?;
    Ok(format!("{}e{}", result.digits, result.exponent).parse().unwrap_or(f64::NAN).into())
}

impl Decimal {
    /// The shortest decimal that identifies the float.
    fn new(value: &Value) -> Result<Self, Fault> {
        let number = to_float(value);
        let parse = |text: &str| {
            let (mantissa, exponent) = text.split_once('e')?;
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64;
            Some(Self { digits: [whole, fraction].concat().parse().ok()?, exponent })
        };
        parse(&format!("{number:e}"))
            .ok_or_else(|| format!("Cannot create a Decimal from {}", format::shortest_float(number)).into())
    }

    /// The digits for an exponent that is no larger than its own.
    fn digits_at(self, exponent: i64) -> BigInt {
        self.digits * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    fn add(self, other: Self) -> Result<Self, Fault> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { digits: self.digits_at(exponent) + other.digits_at(exponent), exponent })
    }

    fn subtract(self, other: Self) -> Result<Self, Fault> {
        self.add(Self { digits: -other.digits, ..other })
    }

    fn multiply(self, other: Self) -> Result<Self, Fault> {
        Ok(Self { digits: self.digits * other.digits, exponent: self.exponent + other.exponent })
    }

    /// Rounds halves away from zero.
    fn divide(mut self, other: Self) -> Result<Self, Fault> {
        if other.digits.sign() == Sign::NoSign {
            bail!("decimal division by 0");
        }
        self.exponent += DIVISION_PLACES;
        let exponent = self.exponent.min(other.exponent);
        let (dividend, divisor) = (self.digits_at(exponent), other.digits_at(exponent));
        let magnitude = (dividend.magnitude() * 2u8 + divisor.magnitude()) / (divisor.magnitude() * 2u8);
        Ok(Self {
            digits: BigInt::from_biguint(dividend.sign() * divisor.sign(), magnitude),
            exponent: -DIVISION_PLACES,
        })
    }
}
