import asyncio
import json
import re
import sys

from lsprotocol import types
from pygls.lsp.client import LanguageClient

URI = "file:///model.orc"


async def converse():
    client, published = LanguageClient("test", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: published.put_nowait(params.diagnostics)
    )
    await client.start_io(sys.executable, "-m", "ml_oracle", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    client.initialized(types.InitializedParams())

    text = "param rate=1;\r\n/* \U0001f600 */ output y=rte;"
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(URI, "orc", 1, text))
    )
    (fault,) = await published.get()
    assert "did you mean `rate`?" in fault.message
    assert fault.range == types.Range(types.Position(1, 18), types.Position(1, 21))

    change = types.TextDocumentContentChangeWholeDocument(text.replace("rte", "rate"))
    changed = types.VersionedTextDocumentIdentifier(version=2, uri=URI)
    client.text_document_did_change(types.DidChangeTextDocumentParams(changed, [change]))
    assert not await published.get()

    document = types.TextDocumentIdentifier(URI)
    found = await client.text_document_definition_async(
        types.DefinitionParams(document, types.Position(1, 19))
    )
    assert found.range == types.Range(types.Position(0, 6), types.Position(0, 10))
    options = types.FormattingOptions(4, True)
    (edit,) = await client.text_document_formatting_async(types.DocumentFormattingParams(document, options))
    assert edit.new_text == "param rate = 1;\r\n/* \U0001f600 */\r\noutput y = rate;\r\n"
    assert edit.range.end == types.Position(1, 23)

    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


def test_a_client_gets_diagnostics_definitions_and_formatting():
    asyncio.run(asyncio.wait_for(converse(), 60))


def test_the_editors_grammar_knows_every_keyword(root):
    patterns = json.loads((root / "editors/vscode/orc.tmLanguage.json").read_text())["patterns"]
    keywords = [it["match"] for it in patterns if it.get("name", "").startswith("keyword")]
    words = re.findall(r'@\{ "(\w+)" ~ boundary', (root / "grammar/src/orc.pest").read_text())
    assert len(words) > 20
    assert [word for word in words if not any(re.fullmatch(pattern, word) for pattern in keywords)] == []
