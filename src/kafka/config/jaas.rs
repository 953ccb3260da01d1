//! The `sasl.jaas.config` line, read as Java's `StreamTokenizer` reads it for Kafka.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

#[derive(Default, PartialEq)]
pub struct Login {
    pub module: String,
    pub options: BTreeMap<String, String>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Symbol(char),
}

/// No error quotes the line, since it may hold a password.
pub fn parse(line: &str) -> Result<Login, &'static str> {
    let tokens = tokens(line)?;
    let [Token::Text(module), Token::Text(flag), rest @ ..] = &tokens[..] else {
        return Err("must start with a login module's class and the word 'required'");
    };
    if !["required", "requisite", "sufficient", "optional"].contains(&flag.to_lowercase().as_str())
    {
        return Err("needs the word 'required' after the login module's class");
    }
    let mut login = Login { module: module.clone(), ..Login::default() };
    let mut rest = rest;
    loop {
        rest = match rest {
            [Token::Text(key), Token::Symbol('='), Token::Text(value), rest @ ..] => {
                login.options.insert(key.clone(), value.clone());
                rest
            }
            [Token::Symbol(';')] => return Ok(login),
            [Token::Symbol(';'), ..] => {
                return Err("must hold one login module and end at its ';'");
            }
            [] => {
                return Err(
                    "must end with ';'; if it goes on in the next line, end this one with '\\'",
                );
            }
            _ => {
                return Err(
                    "has an option that is not name=\"value\"; put values in double quotes",
                );
            }
        }
    }
}

fn tokens(line: &str) -> Result<Vec<Token>, &'static str> {
    let in_word = |c: char| c.is_alphanumeric() || "-_$.".contains(c) || c >= '\u{a0}';
    let mut chars = line.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(c) = chars.next() {
        match c {
            '\0'..=' ' => {}
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, c)?)),
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            '/' => while chars.next_if(|&c| c != '\n').is_some() {},
            _ if in_word(c) => {
                let rest = std::iter::from_fn(|| chars.next_if(|&c| in_word(c)));
                tokens.push(Token::Text(std::iter::once(c).chain(rest).collect()));
            }
            _ => tokens.push(Token::Symbol(c)),
        }
    }
    Ok(tokens)
}

fn quoted(chars: &mut Peekable<Chars>, quote: char) -> Result<String, &'static str> {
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
