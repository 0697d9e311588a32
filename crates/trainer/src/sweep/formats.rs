//! A table with notes, in Markdown and LaTeX. Whatever the cells hold stays text.

/// The first line is the header.
pub fn markdown(lines: &[Vec<String>], notes: &[String]) -> String {
    let mut text = Vec::from_iter(lines.iter().map(|cells| format!("| {} |\n", joined(cells, in_markdown, " | "))));
    text.insert(1, format!("{}|\n", "|---".repeat(lines[0].len())));
    format!("{}\n{}\n", text.concat(), joined(notes, in_markdown, "\n"))
}

/// A `tabular` that needs no package. The notes are comments.
pub fn latex(lines: &[Vec<String>], notes: &[String]) -> String {
    let mut text = Vec::from_iter(lines.iter().map(|cells| format!("{} \\\\\n", joined(cells, in_latex, " & "))));
    text.insert(1, "\\hline\n".into());
    let (notes, columns) = (joined(notes, str::to_owned, "\n% "), "l".repeat(lines[0].len()));
    format!("% {notes}\n\\begin{{tabular}}{{{columns}}}\n\\hline\n{}\\hline\n\\end{{tabular}}\n", text.concat())
}

fn joined(cells: &[String], escape: fn(&str) -> String, between: &str) -> String {
    Vec::from_iter(cells.iter().map(|cell| escape(&cell.replace(char::is_control, " ")))).join(between)
}

fn in_markdown(cell: &str) -> String {
    let escape = |(at, letter): (usize, char)| {
        let is_in_word =
            || cell[..at].ends_with(char::is_alphanumeric) && cell[at + 1..].starts_with(char::is_alphanumeric);
        let is_mark = "\\`*[]<>|&~$".contains(letter) || (letter == '_' && !is_in_word());
        if is_mark { format!("\\{letter}") } else { letter.into() }
    };
    cell.char_indices().map(escape).collect()
}

fn in_latex(cell: &str) -> String {
    let escape = |letter: char| match letter {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => "\\textbackslash{}".into(),
        '~' | '^' => format!("\\{letter}{{}}"),
        '<' | '>' | '|' => format!("${letter}$"),
        '±' => "$\\pm$".into(),
        // After a line's end, these would be read as its options.
        '[' | '*' => format!("{{{letter}}}"),
        other => other.into(),
    };
    cell.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_stay_text() {
        let lines = [vec!["a_b".to_owned(), "_c|<b>".into()], vec!["[1]\\input{x}".into(), "5% ± 1\n".into()]];
        assert_eq!(
            markdown(&lines, &["*".into()]),
            "| a_b | \\_c\\|\\<b\\> |\n|---|---|\n| \\[1\\]\\\\input{x} | 5% ± 1  |\n\n\\*\n"
        );
        let table = latex(&lines, &["a\n\\b".into()]);
        assert!(table.starts_with("% a \\b\n\\begin{tabular}{ll}\n\\hline\na\\_b & \\_c$|$$<$b$>$ \\\\\n"), "{table}");
        assert!(table.contains("\n{[}1]\\textbackslash{}input\\{x\\} & 5\\% $\\pm$ 1  \\\\\n"), "{table}");
    }
}
