//! The order in which go-yaml writes keys: `_a`, `B`, `a2`, `a10`.

use crate::dialect::Dialect;

/// A merge sort. Go's comparison of keys is not transitive, and Rust's own sort may panic on such an order.
pub(crate) fn sort<T: Copy>(entries: &mut [(&str, T)], dialect: Dialect) {
    if entries.len() < 2 {
        return;
    }
    let middle = entries.len() / 2;
    sort(&mut entries[..middle], dialect);
    sort(&mut entries[middle..], dialect);
    if !precedes(entries[middle].0, entries[middle - 1].0, dialect) {
        return;
    }
    let (mut write, mut right) = (0, middle);
    let left = entries[..middle].to_vec();
    for entry in left {
        while right < entries.len() && precedes(entries[right].0, entry.0, dialect) {
            entries[write] = entries[right];
            (write, right) = (write + 1, right + 1);
        }
        entries[write] = entry;
        write += 1;
    }
}

fn precedes(a: &str, b: &str, dialect: Dialect) -> bool {
    let Some(((at, x), y)) = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y) else {
        return a.len() < b.len();
    };
    let mut shared_digits = a[..at].bytes().rev().take_while(u8::is_ascii_digit);
    match (is_letter(x), is_letter(y)) {
        (true, true) => x < y,
        (false, false) => {
            let start = i64::from((x == '0' || y == '0') && shared_digits.any(|digit| digit != b'0'));
            let number = |text: &str| {
                text.bytes().take_while(u8::is_ascii_digit).fold((start, 0), |(value, width), digit| {
                    (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), width + 1)
                })
            };
            (number(&a[at..]), x) < (number(&b[at..]), y)
        }
        (first, _) if dialect == Dialect::Pretty && shared_digits.next().is_some() => first,
        (_, second) => second,
    }
}

fn is_letter(c: char) -> bool {
    c.is_alphabetic() && !c.is_numeric()
}
