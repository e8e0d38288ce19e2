//! A language server on standard input and output: diagnostics, formatting, and go to definition.

use std::collections::HashMap;

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use oracle_dsl::{Diagnostic, Span};
use serde_json::{Value, json};

use super::Result;
use crate::Error;

/// The text of each open document, by its address.
type Documents = HashMap<String, String>;

pub fn serve() -> Result {
    let (connection, threads) = Connection::stdio();
    let broken = |why: lsp_server::ProtocolError| Error::new(why.to_string());
    let capabilities = json!({ "textDocumentSync": 1, "documentFormattingProvider": true, "definitionProvider": true });
    connection.initialize(capabilities).map_err(broken)?;
    let mut documents = Documents::new();
    for message in &connection.receiver {
        let reply = match message {
            Message::Request(request)
                if connection.handle_shutdown(&request).map_err(broken)? =>
            {
                break;
            }
            Message::Request(request) => Some(answer(&documents, request).into()),
            Message::Notification(notice) => take_note(&mut documents, notice).map(Message::from),
            Message::Response(_) => None,
        };
        if reply.is_some_and(|reply| connection.sender.send(reply).is_err()) {
            break;
        }
    }
    drop(connection);
    Ok(threads.join()?)
}

fn take_note(
    documents: &mut Documents,
    Notification { method, params }: Notification,
) -> Option<Notification> {
    let uri = params["textDocument"]["uri"].as_str()?;
    let text = match method.as_str() {
        "textDocument/didOpen" => Some(params["textDocument"]["text"].as_str()?),
        "textDocument/didChange" => {
            Some(params["contentChanges"].as_array()?.last()?["text"].as_str()?)
        }
        "textDocument/didClose" => None,
        _ => return None,
    };
    let faults =
        text.and_then(|text| Some((text, oracle_dsl::compile(text, &Default::default()).err()?)));
    let diagnostics: Vec<Value> = faults
        .iter()
        .flat_map(|(text, faults)| faults.0.iter().map(|fault| diagnostic(uri, text, fault)))
        .collect();
    match text {
        Some(text) => documents.insert(uri.into(), text.into()),
        None => documents.remove(uri),
    };
    Some(Notification::new(
        "textDocument/publishDiagnostics".into(),
        json!({ "uri": uri, "diagnostics": diagnostics }),
    ))
}

fn diagnostic(uri: &str, text: &str, fault: &Diagnostic) -> Value {
    let related = fault.related.map(|(span, part)| json!({ "location": { "uri": uri, "range": range(text, span) }, "message": part }));
    let help = fault.help.as_ref().map_or(String::new(), |help| format!("\nhelp: {help}"));
    json!({
        "range": range(text, fault.span.unwrap_or_default()),
        "severity": 1,
        "source": "orc",
        "message": format!("{}{help}", fault.message),
        "relatedInformation": Vec::from_iter(related),
    })
}

fn answer(documents: &Documents, Request { id, method, params }: Request) -> Response {
    let uri = &params["textDocument"]["uri"];
    let text = uri.as_str().and_then(|uri| documents.get(uri));
    let result = match method.as_str() {
        "textDocument/formatting" => text.and_then(|text| {
            let formatted = oracle_dsl::format(text).ok().filter(|formatted| formatted != text)?;
            Some(json!([{ "range": range(text, Span { start: 0, end: text.len() }), "newText": formatted }]))
        }),
        "textDocument/definition" => text.and_then(|text| {
            let span = oracle_dsl::definition(text, offset(text, &params["position"])?)?;
            Some(json!({ "uri": uri, "range": range(text, span) }))
        }),
        _ => return Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("there is no {method}")),
    };
    Response::new_ok(id, result)
}

/// Each offset that starts a character or ends the text, with its line and its column in units of UTF-16.
fn positions(text: &str) -> impl Iterator<Item = (usize, [u64; 2])> {
    text.char_indices().chain([(text.len(), '\n')]).scan([0, 0], |next, (at, c)| {
        let ends_line = c == '\n' || c == '\r' && !text[at..].starts_with("\r\n");
        let after =
            if ends_line { [next[0] + 1, 0] } else { [next[0], next[1] + c.len_utf16() as u64] };
        Some((at, std::mem::replace(next, after)))
    })
}

fn range(text: &str, span: Span) -> Value {
    let [start, end] = [span.start, span.end].map(|offset| {
        let [line, character] =
            positions(text).find(|&(at, _)| at >= offset).map_or([0, 0], |(_, position)| position);
        json!({ "line": line, "character": character })
    });
    json!({ "start": start, "end": end })
}

fn offset(text: &str, position: &Value) -> Option<usize> {
    let wanted = [position["line"].as_u64()?, position["character"].as_u64()?];
    positions(text).take_while(|&(_, own)| own <= wanted).last().map(|(at, _)| at)
}
