//! The `sasl.jaas.config` line and JAAS files, read as Java's `StreamTokenizer` reads them.
//!
//! No error quotes the text, since it may hold a password.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter::Peekable;

#[derive(Default, PartialEq)]
pub struct Login {
    pub module: String,
    pub options: BTreeMap<String, String>,
}

/// A named list of login modules in a JAAS file, such as `KafkaClient`.
pub struct Section {
    pub name: String,
    pub line: usize,
    pub logins: Vec<Login>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Symbol(char),
}

/// The number of a line, and what is wrong in it.
type Mistake = (usize, &'static str);

const NO_END: &str = "must end with ';'; if it goes on in the next line, end this one with '\\'";

pub fn parse(line: &str) -> Result<Login, &'static str> {
    let (tokens, _) = tokens(line).map_err(|(_, why)| why)?;
    let mut rest = &tokens[..];
    let login = login(&mut rest)?;
    if rest.is_empty() { Ok(login) } else { Err("must hold one login module and end at its ';'") }
}

pub fn parse_file(text: &str) -> Result<Vec<Section>, Mistake> {
    let (tokens, lines) = tokens(text)?;
    let line_of = |rest: &[Token]| lines[(tokens.len() - rest.len()).min(lines.len() - 1)];
    let mut sections = Vec::new();
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        let line = line_of(rest);
        let [Token::Text(name), Token::Symbol('{'), body @ ..] = rest else {
            return Err((
                line,
                "must start a section, as in `KafkaClient {`; a comment starts with //",
            ));
        };
        rest = body;
        let mut logins = Vec::new();
        while !matches!(rest, [Token::Symbol('}'), ..]) {
            match login(&mut rest) {
                Ok(login) => logins.push(login),
                Err(_) if rest.is_empty() => {
                    return Err((line, "starts a section that lacks its `};`"));
                }
                Err(NO_END) => return Err((line_of(rest), "needs a ';' after the last option")),
                Err(why) => return Err((line_of(rest), why)),
            }
        }
        rest = rest[1..].strip_prefix(&[Token::Symbol(';')]).unwrap_or(&rest[1..]);
        sections.push(Section { name: name.clone(), line, logins });
    }
    Ok(sections)
}

/// Takes one login module from `rest`, up to its `;` or to the mistake.
fn login(rest: &mut &[Token]) -> Result<Login, &'static str> {
    let [Token::Text(module), Token::Text(flag), options @ ..] = *rest else {
        return Err("must start with a login module's class and the word 'required'");
    };
    if !["required", "requisite", "sufficient", "optional"].contains(&flag.to_lowercase().as_str())
    {
        return Err("needs the word 'required' after the login module's class");
    }
    let mut login = Login { module: module.clone(), ..Login::default() };
    *rest = options;
    while let [Token::Text(key), Token::Symbol('='), Token::Text(value), after @ ..] = *rest {
        login.options.insert(key.clone(), value.clone());
        *rest = after;
    }
    match *rest {
        [Token::Symbol(';'), after @ ..] => {
            *rest = after;
            Ok(login)
        }
        [] | [Token::Symbol('}'), ..] => Err(NO_END),
        _ => Err("has an option that is not name=\"value\"; put values in double quotes"),
    }
}

/// The tokens, and the line of each.
fn tokens(text: &str) -> Result<(Vec<Token>, Vec<usize>), Mistake> {
    let in_word = |c: char| c.is_alphanumeric() || "-_$.".contains(c) || c > '\u{a0}';
    let current_line = Cell::new(1);
    let count_line = |&c: &char| current_line.update(|line| line + usize::from(c == '\n'));
    let mut chars = text.chars().inspect(count_line).peekable();
    let mut tokens = Vec::new();
    let mut lines = Vec::new();
    while let Some(c) = chars.next() {
        let line = current_line.get();
        match c {
            // Text that was copied from a web page may be indented with no-break spaces.
            '\0'..=' ' | '\u{a0}' => {}
            '"' | '\'' => {
                tokens.push(Token::Text(quoted(&mut chars, c).map_err(|why| (line, why))?))
            }
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            '/' => while chars.next_if(|&c| c != '\n' && c != '\r').is_some() {},
            _ if in_word(c) => {
                let rest = std::iter::from_fn(|| chars.next_if(|&c| in_word(c)));
                tokens.push(Token::Text(std::iter::once(c).chain(rest).collect()));
            }
            _ => tokens.push(Token::Symbol(c)),
        }
        lines.resize(tokens.len(), line);
    }
    Ok((tokens, lines))
}

fn quoted(
    chars: &mut Peekable<impl Iterator<Item = char>>,
    quote: char,
) -> Result<String, &'static str> {
    let mut text = String::new();
    loop {
        let c = chars.next().ok_or("has a quote that is never closed")?;
        text.push(match (c, chars.next_if(|_| c == '\\')) {
            (_, None) if c == quote => return Ok(text),
            (_, None) => c,
            (_, Some(first @ '0'..='7')) => {
                let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8)));
                let digits =
                    std::iter::once(first).chain(more.take(if first <= '3' { 2 } else { 1 }));
                char::from(digits.fold(0, |byte, digit| byte * 8 + (digit as u8 - b'0')))
            }
            (_, Some(letter)) => match "abfnrtv".find(letter) {
                Some(at) => char::from(b"\x07\x08\x0c\n\r\t\x0b"[at]),
                None => letter,
            },
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    #[test]
    fn quotes_escapes_and_comments_are_javas() {
        let line = r#"a.B$C REQUIRED /* x */ username = al-ice password='p"; \'\\\101\t' // y
            tokenauth="true";"#;
        let Login { module, options } = parse(line).unwrap();
        assert_eq!(module, "a.B$C");
        assert_eq!(Vec::from_iter(options.values()), ["p\"; '\\A\t", "true", "al-ice"]);
    }

    #[test]
    fn each_mistake_is_named() {
        for (line, why) in [
            ("", "must start"),
            ("a.B username=x;", "'required'"),
            ("a.B required username=\"x\"", "end with ';'"),
            ("a.B required password=p@ss;", "double quotes"),
            ("a.B required password=\"x;", "never closed"),
            ("a.B required; c.D required;", "one login module"),
        ] {
            assert!(parse(line).err().unwrap().contains(why), "{line}");
        }
    }

    #[test]
    fn a_file_has_sections_of_modules_and_its_mistakes_have_lines() {
        let file = "// x\nKafkaServer { a.B required; };\nKafkaClient {\n a.B required\n u=\"}\";\n c.D optional;\n};";
        let sections = parse_file(file).unwrap();
        let client = &sections[1];
        assert_eq!((client.name.as_str(), client.line, client.logins.len()), ("KafkaClient", 3, 2));
        assert_eq!(client.logins[0].options["u"], "}");
        for (file, line, why) in [
            ("\n# comment\nA { };", 2, "comment starts with //"),
            ("A {\n a.B required\n u=\"x\"\n};", 4, "needs a ';'"),
            ("\nA {\n a.B required;", 2, "lacks its `};`"),
            ("A {\n a.B required\n p=x@y;\n};", 3, "double quotes"),
            ("A {\n a.B required p=\"x;\n};", 2, "never closed"),
        ] {
            let error = parse_file(file).err().unwrap();
            assert!(error.0 == line && error.1.contains(why), "{file}: {error:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_quoted_password_reads_back(password in "\\PC{0,16}", noise in "[a\"'\\\\/*=; 07]{0,16}") {
            let quoted = password.replace('\\', "\\\\").replace('"', "\\\"");
            let login = parse(&format!("M required password=\"{quoted}\";")).unwrap();
            prop_assert_eq!(&login.options["password"], &password);
            let noisy = parse(&format!("M required {noise}"));
            prop_assert!(noisy.is_err() || noise.contains(';'));
        }
    }
}
