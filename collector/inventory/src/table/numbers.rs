//! Numbers as spreadsheets write them, in any country.

/// The quantity with a plain decimal number. A file that `has_semicolons` is from where a point may group thousands.
pub(super) fn plain_quantity(text: &str, has_semicolons: bool) -> Result<String, String> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !"., '".contains(c)).unwrap_or(text.len());
    let (number, rest) = (text[..end].trim_end(), &text[end..]);
    let (exponent, unit) = split_exponent(rest);
    let marks = Vec::from_iter(number.match_indices(['.', ',']));
    let decimal_mark = match marks[..] {
        [(_, mark)]
            if rest == unit && is_grouped(number, mark) && (mark == "," || has_semicolons) =>
        {
            return Err(format!(
                "in `{text}`, `{mark}` could mean thousands or decimals: write it without, or with fewer decimals"
            ));
        }
        [.., (_, before), (_, last)] if before == last => None,
        _ => marks.last().map(|&(at, _)| at),
    };
    let (whole, fraction) =
        decimal_mark.map_or((number, ""), |at| (&number[..at], &number[at + 1..]));
    let is_whole = whole.chars().all(|c| c.is_ascii_digit())
        || [".", ",", " ", "'"].iter().any(|mark| is_grouped(whole, mark));
    let digits = String::from_iter(whole.chars().filter(char::is_ascii_digit));
    let value = format!("{digits}.{fraction}e{exponent}").parse::<f64>().ok().filter(|_| is_whole);
    Ok(value.map_or(text.to_owned(), |value| format!("{value}{}", unit.trim_start())))
}

/// Such as `1,500,000`.
fn is_grouped(number: &str, mark: &str) -> bool {
    let is_digits = |group: &str| group.chars().all(|c| c.is_ascii_digit());
    number.split_once(mark).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && is_digits(first)
            && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
    })
}

/// From `E+02 m`.
fn split_exponent(text: &str) -> (i8, &str) {
    let split = || {
        let rest = text.strip_prefix(['e', 'E'])?;
        let (exponent, unit) = rest.split_at(
            rest.find(|c: char| !c.is_ascii_digit() && !"+-".contains(c)).unwrap_or(rest.len()),
        );
        Some((exponent.parse().ok()?, unit))
    };
    split().unwrap_or((0, text))
}
