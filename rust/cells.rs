//! Numbers as people write them in a table's cells: `1,234.5`, `$(12.00)`, `5 %`, `1.2D+03`, `7.1*`.

use crate::ensure;
use crate::error::Result;

const SYMBOLS: [char; 5] = ['%', '$', '€', '£', '¥'];
const FOOTNOTE_MARKS: [char; 4] = ['*', '#', '†', '‡'];
/// These group thousands under either decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
const MINUS_SIGNS: [char; 2] = ['-', '\u{2212}'];

/// A cell's value, and its currency or percent sign. `decimal` is the point or the comma.
pub fn read_number(cell: &str, decimal: char) -> Option<(f64, Option<char>)> {
    let mut rest = without_footnote(cell.trim());
    let (mut symbol, mut is_negative) = (None, None);
    // The symbol may stand inside the sign or outside it.
    loop {
        let first = rest.chars().next();
        let last = rest.chars().next_back();
        let is_symbol = |mark: &char| symbol.is_none() && SYMBOLS.contains(mark);
        if let Some(mark) = first.filter(is_symbol) {
            (symbol, rest) = (first, rest[mark.len_utf8()..].trim_start());
        } else if let Some(mark) = last.filter(is_symbol) {
            (symbol, rest) = (last, rest[..rest.len() - mark.len_utf8()].trim_end());
        } else if is_negative.is_some() {
            break;
        } else if rest == "-" {
            // Accountants write a zero as a dash.
            return symbol.filter(|&mark| mark != '%').map(|_| (0.0, symbol));
        } else if (first, last) == (Some('('), Some(')')) {
            (is_negative, rest) = (Some(true), &rest[1..rest.len() - 1]);
        } else if let Some(digits) = rest.strip_prefix(MINUS_SIGNS) {
            (is_negative, rest) = (Some(true), digits);
        } else {
            (is_negative, rest) = (Some(false), rest.strip_prefix('+').unwrap_or(rest));
        }
    }
    let size = read_unsigned(rest, decimal)?;
    Some((if is_negative? { -size } else { size }, symbol))
}

/// Drops a mark such as `*`, `(1)` or `[a]` after a number.
fn without_footnote(cell: &str) -> &str {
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

fn read_unsigned(text: &str, decimal: char) -> Option<f64> {
    let exponent_at = text
        .find(['e', 'E'])
        .or_else(|| text.find("D+").or(text.find("D-")));
    let (digits, exponent) = text.split_at(exponent_at.unwrap_or(text.len()));
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let grouping = if decimal == '.' { ',' } else { '.' };
    let groups: Vec<&str> = whole
        .split(|mark| mark == grouping || SPACERS.contains(&mark))
        .collect();
    let is_grouped = match &groups[..] {
        [first, middle @ .., last] => {
            let all_have = |length| middle.iter().all(|group| group.len() == length);
            // In India, the groups before the last have two digits.
            let is_indian = whole.contains(',') && first.len() <= 2 && all_have(2);
            let starts_well = (1..=3).contains(&first.len()) && !first.starts_with('0');
            starts_well && last.len() == 3 && (all_have(3) || is_indian)
        }
        _ => true,
    };
    let whole = groups.concat();
    let are_digits = whole
        .bytes()
        .chain(fraction.bytes())
        .all(|byte| byte.is_ascii_digit());
    let plain = format!("{whole}.{fraction}e{}", exponent.get(1..).unwrap_or("0"));
    plain.parse().ok().filter(|_| is_grouped && are_digits)
}

/// How a column writes its numbers.
#[derive(Clone, Copy)]
pub struct Style {
    pub decimal: char,
    pub symbol: Option<char>,
}

impl Style {
    /// A cell's value, or NaN. A bare number may be money, but `0.07` among percentages is unclear.
    fn read(self, cell: &[u8]) -> f64 {
        let Ok(cell) = str::from_utf8(cell) else {
            return f64::NAN;
        };
        let allows_bare = self.symbol != Some('%');
        if allows_bare && let Some(value) = self.read_plain(cell.trim_ascii()) {
            return value;
        }
        match read_number(cell, self.decimal) {
            Some((value, symbol)) if symbol == self.symbol || symbol.is_none() && allows_bare => {
                value
            }
            _ => f64::NAN,
        }
    }

    /// The usual case, without allocating. `Some(NaN)` for a cell that is surely no number.
    fn read_plain(self, cell: &str) -> Option<f64> {
        if !cell
            .bytes()
            .any(|byte| byte.is_ascii_digit() || byte == b'-')
        {
            return Some(f64::NAN);
        }
        if self.decimal == '.' {
            return cell.parse().ok();
        }
        let mut buffer = [0; 40];
        let swapped = buffer.get_mut(..cell.len())?;
        for (to, byte) in swapped.iter_mut().zip(cell.bytes()) {
            *to = match byte {
                b',' => b'.',
                b'.' => b',',
                other => other,
            };
        }
        str::from_utf8(swapped).ok()?.parse().ok()
    }
}

/// Reads cells that lie end to end in `text`, between `offsets`, as Arrow stores them.
pub fn read_numbers(text: &[u8], offsets: &[i64], style: Style, values: &mut [f64]) -> Result<()> {
    ensure!(
        offsets.len() == values.len() + 1,
        "the offsets do not match the output"
    );
    for (value, ends) in values.iter_mut().zip(offsets.windows(2)) {
        let cell = text.get(ends[0] as usize..ends[1] as usize);
        *value = style.read(cell.unwrap_or_default());
    }
    Ok(())
}
