//! Parses formatted numbers in table cells: `1,234.5`, `$(12.00)`, `5 %`, `1.2D+03`, `7.1*`.

use crate::ensure;
use crate::error::Result;

const SYMBOLS: [char; 5] = ['%', '$', '€', '£', '¥'];
const FOOTNOTE_MARKS: [char; 4] = ['*', '#', '†', '‡'];
/// Spaces and apostrophes, which separate thousands with either decimal mark.
const THOUSANDS_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

/// Returns a cell's value and its currency or percent symbol, or `None` if it is not a number.
/// `decimal` is the decimal mark, `.` or `,`.
pub fn read_number(cell: &str, decimal: char) -> Option<(f64, Option<char>)> {
    let mut rest = strip_footnote(cell.trim());
    let mut symbol = None;
    let mut is_negative = None; // stays `None` until the sign has been read
    // Strip at most one symbol and one sign, in either order: `-$5` or `$-5`.
    loop {
        let first = rest.chars().next();
        let last = rest.chars().next_back();
        let is_first_symbol = |mark: &char| symbol.is_none() && SYMBOLS.contains(mark);
        if let Some(mark) = first.filter(is_first_symbol) {
            symbol = first;
            rest = rest[mark.len_utf8()..].trim_start();
        } else if let Some(mark) = last.filter(is_first_symbol) {
            symbol = last;
            rest = rest[..rest.len() - mark.len_utf8()].trim_end();
        } else if is_negative.is_some() {
            break;
        } else if rest == "-" {
            // Accounting formats write zero as a currency symbol and a dash.
            let is_currency = symbol.is_some_and(|mark| mark != '%');
            return is_currency.then_some((0.0, symbol));
        } else if (first, last) == (Some('('), Some(')')) {
            is_negative = Some(true);
            rest = &rest[1..rest.len() - 1];
        } else if let Some(digits) = rest.strip_prefix(MINUS_SIGNS) {
            is_negative = Some(true);
            rest = digits;
        } else {
            is_negative = Some(false);
            rest = rest.strip_prefix('+').unwrap_or(rest);
        }
    }
    let magnitude = parse_unsigned(rest, decimal)?;
    Some((if is_negative? { -magnitude } else { magnitude }, symbol))
}

/// Removes a footnote mark such as `*`, `(1)` or `[a]` from the end of a number.
fn strip_footnote(cell: &str) -> &str {
    let bracketed = cell
        .strip_suffix([')', ']'])
        .and_then(|rest| rest.rsplit_once(['(', '[']));
    match bracketed {
        Some((number, note))
            if note.len() == 1
                && note != "%"
                && number.ends_with(|last: char| last.is_ascii_digit()) =>
        {
            number
        }
        _ => cell.trim_end_matches(FOOTNOTE_MARKS),
    }
}

/// Parses an unsigned number, which may have thousands separators and an `E` or Fortran `D` exponent.
fn parse_unsigned(text: &str, decimal: char) -> Option<f64> {
    let exponent_start = text
        .find(['e', 'E'])
        .or_else(|| text.find("D+").or(text.find("D-")));
    let (mantissa, exponent) = text.split_at(exponent_start.unwrap_or(text.len()));
    let (integer, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let thousands_mark = if decimal == '.' { ',' } else { '.' };
    let groups: Vec<&str> = integer
        .split(|mark| mark == thousands_mark || THOUSANDS_SEPARATORS.contains(&mark))
        .collect();
    let has_valid_groups = match &groups[..] {
        [first, middle @ .., last] => {
            let middle_has_length = |length| middle.iter().all(|group| group.len() == length);
            // In the Indian system (1,23,456), the groups before the last have two digits.
            let is_indian = integer.contains(',') && first.len() <= 2 && middle_has_length(2);
            let is_first_valid = (1..=3).contains(&first.len()) && !first.starts_with('0');
            is_first_valid && last.len() == 3 && (middle_has_length(3) || is_indian)
        }
        _ => true,
    };
    let integer = groups.concat();
    let mut digits = integer.bytes().chain(fraction.bytes());
    if !(has_valid_groups && digits.all(|byte| byte.is_ascii_digit())) {
        return None;
    }
    let exponent = exponent.get(1..).unwrap_or("0");
    format!("{integer}.{fraction}e{exponent}").parse().ok()
}

/// The decimal mark of a column's numbers, and their currency or percent symbol.
#[derive(Clone, Copy)]
pub struct NumberFormat {
    pub decimal: char,
    pub symbol: Option<char>,
}

impl NumberFormat {
    /// Returns a cell's value, or NaN if the cell is not a number in this format.
    fn parse(self, cell: &[u8]) -> f64 {
        let Ok(cell) = str::from_utf8(cell) else {
            return f64::NAN;
        };
        // A currency symbol may be left out, but among percentages `0.07` could be 7% or 0.07%.
        let is_symbol_optional = self.symbol != Some('%');
        if is_symbol_optional && let Some(value) = self.parse_unformatted(cell.trim_ascii()) {
            return value;
        }
        match read_number(cell, self.decimal) {
            Some((value, symbol)) if symbol == self.symbol => value,
            Some((value, None)) if is_symbol_optional => value,
            _ => f64::NAN,
        }
    }

    /// Fast path for numbers such as `-1.5e3`, which does not allocate. Returns `Some(NaN)` if the
    /// cell cannot be a number, and `None` if it needs the full parser, `read_number`.
    fn parse_unformatted(self, cell: &str) -> Option<f64> {
        let is_digit_or_dash = |byte: u8| byte.is_ascii_digit() || byte == b'-';
        if !cell.bytes().any(is_digit_or_dash) {
            return Some(f64::NAN);
        }
        if self.decimal == '.' {
            return cell.parse().ok();
        }
        // Swap commas and points, since Rust's parser expects a decimal point.
        let mut buffer = [0; 40]; // A longer cell goes to the full parser.
        let swapped = buffer.get_mut(..cell.len())?;
        for (target, byte) in swapped.iter_mut().zip(cell.bytes()) {
            *target = match byte {
                b',' => b'.',
                b'.' => b',',
                _ => byte,
            };
        }
        str::from_utf8(swapped).ok()?.parse().ok()
    }
}

/// Parses an Arrow string array into `values`. Cell `i` is `text[offsets[i]..offsets[i + 1]]`.
pub fn read_numbers(
    text: &[u8],
    offsets: &[i64],
    format: NumberFormat,
    values: &mut [f64],
) -> Result<()> {
    ensure!(
        offsets.len() == values.len() + 1,
        "The offsets of an Arrow string array must have one more entry than the output has cells."
    );
    for (value, bounds) in values.iter_mut().zip(offsets.windows(2)) {
        let cell = text.get(bounds[0] as usize..bounds[1] as usize);
        *value = format.parse(cell.unwrap_or_default());
    }
    Ok(())
}
