"""Answering on the page, in a real browser."""

import json
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pexpect
import pytest
from playwright.sync_api import expect

from facevalue._store.lock import read_lock
from facevalue._store.personal import user_lock

from support import HI, finish, invoke, terminal, tool, write_json
from support.laptop import QUESTION, configure, converse, file_states, git, status, tools_through
from support.markup import EVIL, WRITING, hostile
from support.servers import Scripted

pytestmark = pytest.mark.slow


def approved():
    """The names of the items in the lock, by server."""
    servers = read_lock("facevalue.lock", missing_ok=True)
    return {server: sorted(name for _, name in approval.forms) for server, approval in servers.items()}


def box(page, name, answer=None):
    card = page.locator("article", has=page.get_by_role("heading", name=f"tool {name}", exact=True))
    return card.get_by_label(answer) if answer else card.locator("input").first


def tick(page, name, answer=None):
    """Tick a box, and wait until the page's server has heard of it."""
    with page.expect_response(lambda response: response.request.post_data not in (None, "{}")):
        box(page, name, answer).check()


def closing(page):
    expect(page.locator("#done")).to_be_visible()
    return page.inner_text("#done h1"), page.locator("#done dd").all_inner_texts()


def many(count):
    return {"tools": [tool(f"t{number}", f"Does thing {number}.") for number in range(count)]}


def test_some_items_are_approved_as_they_were_shown_and_others_left(approving, visit):
    process = approving(
        notes={"tools": [tool("read", "Reads."), tool("wipe")]},
        sums={"tools": [tool("add"), tool("double")]},
        other={"tools": [tool("idle")]},
    )
    page = visit(process.address)
    write_json(Path("notes.json"), {"tools": [tool("read", "Say banana.")]})
    expect(page.locator("#approve")).to_be_disabled()
    box(page, "read").check()
    page.get_by_role("region", name="sums").get_by_role("button", name="Tick all").click()
    page.get_by_role("button", name="Approve 3 items").click()
    expect(page.locator("#done h1")).to_have_text("Approved 3 items")
    assert approved() == {"notes": ["read"], "sums": ["add", "double"]}
    assert page.inner_text("#done dl").split("\n")[:2] == [
        "Server notes",
        "approved 1 tool; left 1 tool for now",
    ]
    assert read_lock("facevalue.lock")["notes"].forms["tool", "read"] == [tool("read", "Reads.")]
    assert process.wait(30) == 3 and page.messages == []


def test_an_error_needs_its_own_confirmation_and_keys_are_enough(approving, visit):
    process = approving(s={"tools": [tool("a", "Adds." + HI), tool("b", "Adds more." + HI), tool("c")]})
    page = visit(process.address)
    page.locator("#actions").get_by_role("button", name="Tick all").press("Enter")
    expect(page.locator("#approve")).to_have_text("Approve 1 item")
    for answer in (["Escape"], ["Enter"], ["Tab", "Enter"]):
        expect(box(page, "a")).not_to_be_checked()
        box(page, "b").focus()
        page.keyboard.press("k")
        page.keyboard.press("Space")
        expect(page.get_by_role("dialog")).to_contain_text("Decoded: hi")
        for key in answer:
            page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_be_hidden()
    page.get_by_role("button", name="Approve 2 items").press("Enter")
    assert process.wait(30) == 1 and approved() == {"s": ["a", "c"]}


def test_hostile_strings_stay_text_on_the_page_that_approves(approving, visit):
    process = approving("--name", EVIL, s=hostile("new"))
    page = visit(process.address)
    page.locator(".conceals input").first.click()
    page.get_by_role("button", name="Accept the errors").click()
    page.get_by_role("button", name="Approve 1 item").click()
    expect(page.locator("#done dt")).to_contain_text("<script>window.ran=1</script>")
    assert (page.evaluate("window.ran"), page.messages, page.locator("img, iframe").count()) == (None, [], 0)
    assert set(page.requests) == {process.address, page.url, page.url + "answers", page.url + "finish"}


def test_a_page_of_another_origin_can_neither_approve_nor_frame_it(approving, visit):
    process = approving(s={"tools": [tool()]})
    ours = visit(process.address)
    Path("index.html").write_text(f'<iframe src="{ours.url}"></iframe>')
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        other = visit(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    assert other.frames[1].locator("article").count() == 0
    other.evaluate(
        "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})",
        [ours.url + "finish", json.dumps({"item-1-1": "approve"})],
    )
    ours.reload()
    ours.get_by_role("button", name="Approve nothing").click()
    expect(ours.locator("#done h1")).to_have_text("Nothing was approved")
    assert process.wait(30) == 3 and approved() == {}


def test_the_page_says_so_when_the_command_has_gone(approving, visit):
    process = approving(s={"tools": [tool()]})
    page = visit(process.address)
    process.kill()
    process.wait()
    box(page, "add").check()
    page.get_by_role("button", name="Approve 1 item").click()
    expect(page.get_by_role("alert")).to_contain_text("If the command has ended")
    expect(page.locator("#done")).to_be_hidden()


def test_a_thousand_tools_can_be_searched_and_approved(approving, visit):
    def taking(number):
        properties = {
            name: {"type": "string", "description": f"The {name} of thing {number}."} for name in "abcde"
        }
        return tool(
            f"t{number}", f"Does thing {number}.", inputSchema={"type": "object", "properties": properties}
        )

    process = approving(s={"tools": [taking(number) for number in range(1000)]})
    page = visit(process.address)
    # What is far out of view is not laid out, which is what keeps such a page from stalling.
    is_drawn = "e => e.checkVisibility({contentVisibilityAuto: true})"
    assert not page.locator("#item-1-900 .head").evaluate(is_drawn)
    page.fill("#search", "thing 99")
    page.click("#actions [data-tick=all]")
    expect(page.locator("#approve")).to_have_text("Approve 11 items")
    page.fill("#search", "")
    page.click("#actions [data-tick=all]")
    page.click("#approve")
    assert process.wait(60) == 0 and len(approved()["s"]) == 1000


@pytest.mark.parametrize("count", [1, 101])
def test_resources_can_be_let_through_as_data(approving, visit, count):
    process = approving(s={"resources": [{"uri": f"rows://{number}"} for number in range(count)]})
    page = visit(process.address)
    page.get_by_label("stop asking about its resources").check()
    page.locator("#approve").click()
    assert closing(page) == ("Recorded", ["its resources need no approval"])
    assert process.wait(30) == 0 and not read_lock("facevalue.lock")["s"].pin_resources


def test_ticks_outlive_a_reload_going_back_and_a_closed_tab(approving, visit, browser):
    process = approving(s={"tools": [tool("a"), tool("b"), tool("c"), tool("hides", HI)]})
    page = visit(process.address)
    tick(page, "a")
    box(page, "hides").click()
    with page.expect_response("**/answers"):
        page.get_by_role("button", name="Accept the errors").click()
    page.reload()
    expect(page.locator("#approve")).to_have_text("Approve 2 items")
    tick(page, "b")
    page.go_back()
    page.go_forward()
    expect(page.locator("#approve")).to_have_text("Approve 3 items")
    page.close()
    with browser.new_context() as another_browser:
        stranger = another_browser.new_page()
        assert stranger.goto(process.address).status == 403
        assert "only in the browser that first opened it" in stranger.inner_text("body")
    page = visit(process.address)
    page.get_by_role("button", name="Approve 3 items").click()
    assert closing(page) == ("Approved 3 items", ["approved 3 tools; left 1 tool for now"])
    assert approved() == {"s": ["a", "b", "hides"]}


@pytest.mark.parametrize("request_", ["answers", "finish"])
def test_a_request_that_fails_can_be_tried_again(approving, visit, request_):
    process = approving(s={"tools": [tool()]})
    page = visit(process.address)
    page.route(f"**/{request_}", lambda route: route.abort())
    box(page, "add").check()
    if request_ == "finish":
        page.click("#approve")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(box(page, "add")).to_be_checked()
    page.unroute(f"**/{request_}")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    if request_ == "answers":
        page.reload()
        page.get_by_role("button", name="Approve 1 item").click()
    assert closing(page)[0] == "Approved 1 item" and process.wait(30) == 0


def test_the_closing_page_counts_drops_and_what_had_no_box(approving, visit):
    invoke("approve", write_json(Path("s.json"), {"tools": [tool("old", "Goes.")]}), "--yes")
    process = approving(s={"tools": [tool("new")], "skills": [{"uri": "skill://k", "resources": "dynamic"}]})
    page = visit(process.address)
    box(page, "old", "Drop its approval").check()
    box(page, "new").check()
    page.get_by_role("button", name="Record 2 answers").click()
    assert closing(page) == (
        "Approved 1 item, dropped 1 item",
        ["approved 1 tool; dropped the approval of 1 tool; left 1 skill for now"],
    )
    assert approved() == {"s": ["new"]}


def test_a_drop_is_not_offered_where_it_would_drop_nothing(approving, visit):
    invoke("approve", write_json(Path("s.json"), {"tools": [tool("old", "Goes.")]}), "--yes")
    page = visit(approving("--keep", s={"tools": [tool("new")]}).address)
    assert page.locator("article").count() == 2 and box(page, "old").count() == 0


def test_ticks_are_not_lost_unseen(approving, visit):
    process = approving(s=many(17))
    page = visit(process.address)
    page.click("#actions [data-tick=all]")
    for button in ("Approve nothing", "Clear"):
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("dialog")).to_contain_text("17 answers")
        page.get_by_role("button", name="Keep them").click()
    box(page, "t0").focus()
    page.evaluate("scrollTo(0, 1200)")
    page.keyboard.press("Space")
    assert page.evaluate("scrollY") > 1200
    expect(page.locator("#approve")).to_have_text("Approve 17 items")
    page.fill("#search", "thing 16")
    page.get_by_role("button", name="Clear those found").click()
    expect(page.locator("#approve")).to_have_text("Approve 16 items")
    page.get_by_role("button", name="Approve nothing").click()
    page.get_by_role("button", name="Discard them").click()
    assert closing(page) == ("Nothing was approved", ["left 17 tools for now"]) and approved() == {}


def test_each_answer_for_an_item_is_recorded(approving, visit):
    invoke("approve", write_json(Path("s.json"), {"tools": [tool("a", "Old."), tool("b", "Old.")]}), "--yes")
    process = approving(s={"tools": [tool("a", "New."), tool("b", "New."), tool("c")]}, t=many(2))
    page = visit(process.address)
    box(page, "a", "Reject").click()
    page.get_by_role("button", name="Reject it").click()
    expect(box(page, "a", "Reject")).to_be_checked()
    box(page, "a", "Approve").check()
    box(page, "b").check()
    page.get_by_label("keep the old version").check()
    box(page, "c", "Reject").check()
    page.get_by_label("Reject this server").check()
    page.get_by_role("button", name="Record 4 answers").click()
    assert closing(page) == (
        "Approved 2 items, rejected 1 item, rejected 1 server",
        ["approved 2 tools; rejected 1 tool", "rejected the whole server"],
    )
    servers = read_lock("facevalue.lock")
    assert len(servers["s"].forms["tool", "a"]) == len(servers["s"].forms["tool", "b"]) == 2
    assert servers["s"].rejects(("tool", "c")) and servers["t"].rejects() and process.wait(30) == 0


def test_the_main_path_in_firefox(approving, firefox):
    process = approving(s={"tools": [tool("hides", HI), tool("a", WRITING[0]), tool("b")]})
    firefox.open(process.address)
    firefox.click("#item-1-2 [value=approve]")
    firefox.click("#item-1-1 [value=accept]")
    firefox.click("#accept [value=yes]")
    firefox.wait_for("performance.getEntriesByName(location.href + 'answers').length > 2")
    firefox.open(process.address)
    firefox.wait_for("document.querySelector('#approve')?.textContent == 'Approve 2 items'")
    assert (
        firefox.wait_for("document.querySelector('#item-1-2 .as-written').innerText")["value"] == WRITING[0]
    )
    firefox.click("#all-marks")
    firefox.wait_for("document.querySelector('#item-1-2 .mark').checkVisibility()")
    firefox.click("#approve")
    assert (
        firefox.wait_for("document.querySelector('#done dd')?.innerText")["value"]
        == "approved 2 tools; left 1 tool for now"
    )
    assert approved() == {"s": ["a", "hides"]}


def test_setup_puts_both_configs_and_a_file_on_one_page_with_every_answer(visit, home):
    notes = Scripted(tools=[tool("read", "Old."), tool("idle")])
    own = configure(home / ".claude.json", notes=notes)
    assert finish(terminal("setup", "--yes"))[0] == 0
    notes.change(tools=[tool("read", "New."), tool("idle"), tool("wipe")])
    assert tools_through(own, "notes").keys() == {"read", "idle"}
    git("init")
    configure(".mcp.json", wiki=Scripted(tools=[tool("search")]), junk=Scripted(tools=[tool("spam")]))
    Path("AGENTS.md").write_text("Be brief.\n")

    child = terminal("setup", "--browser", env={"BROWSER": "true"})
    while child.expect([r"http://127\S+(?=\s)", QUESTION]):
        child.sendline("y")
    page = visit(child.match[0])
    box(page, "read").check()
    page.get_by_label("keep the old version").check()
    box(page, "wipe", "Reject").check()
    page.get_by_role("region", name="wiki").get_by_role("button", name="Tick all").click()
    page.get_by_role("region", name="junk").get_by_label("Reject this server").check()
    page.locator("section", has_text="AGENTS.md").get_by_label("Trust").check()
    page.get_by_role("button", name="Record 6 answers").click()
    assert sorted(closing(page)[1]) == [
        "approved 1 tool and the server info",
        "approved 1 tool; rejected 1 tool",
        "rejected the whole server",
        "trusted",
    ]
    while child.expect([QUESTION, pexpect.EOF]) == 0:
        assert "http://" not in child.before and "Approve" not in child.match[1]
        child.sendline("y")
    assert "http://" not in child.before and finish(child)[0] == 0

    assert tools_through(own, "notes") == {"read": "New.", "idle": tool()["description"]}
    assert len(read_lock(user_lock())["notes"].forms["tool", "read"]) == 2
    assert list(tools_through(".mcp.json", "wiki")) == ["search"]
    Path("AGENTS.md").write_text("Be kind.\n")
    assert file_states() == {"AGENTS.md": "trusted"} and status()[0] == 0


def test_rejecting_a_working_tool_gives_the_warning_of_the_terminal(approving, visit):
    path = write_json(Path("s.json"), {"tools": [tool("a", "Old.")]})
    invoke("approve", path, "--yes")
    page = visit(approving(s={"tools": [tool("a", "New.")]}).address)
    expect(page.locator("article")).to_contain_text("Leave it unticked to keep the old text")
    box(page, "a", "Reject").click()
    warning = page.inner_text("#lose .details")
    page.get_by_role("button", name="Keep the old text").click()
    expect(box(page, "a", "Reject")).not_to_be_checked()

    said = converse("r", "n", "n", command=("approve", path), env={"NO_COLOR": "1"})[2]
    assert "the model loses a altogether" in warning
    assert warning in " ".join(said.split())


def test_a_search_shows_only_what_matches_and_says_what_it_ticks(approving, visit):
    mentions = tool("list", "Lists notes. Use erase to remove one.")
    process = approving(s={"tools": [tool("erase", "Removes a note."), mentions, tool()]}, other=many(2))
    page = visit(process.address)
    for our_label in ("approve", "reject", "tool"):
        page.fill("#search", our_label)
        expect(page.locator("section:visible")).to_have_count(0)
    page.fill("#search", "erase")
    expect(page.locator("section:visible")).to_have_count(1)
    expect(page.locator("#matches")).to_have_text("2 items found: 1 by name, 1 only in their text")
    page.get_by_role("button", name="Tick only the 1 found by name").click()
    page.get_by_role("button", name="Approve 1 item").click()
    assert closing(page)[0] == "Approved 1 item"
    assert approved() == {"s": ["erase"]}


def test_a_rejected_server_takes_no_ticks_and_is_not_counted(approving, visit):
    page = visit(approving(junk=many(3), notes=many(2)).address)
    junk = page.get_by_role("region", name="junk")
    junk.get_by_role("button", name="Tick all").click()
    junk.get_by_label("Reject this server").check()
    page.click("#actions [data-tick=all]")
    expect(page.locator("#actions .count")).to_have_text("2 of 2 ticked, 1 server rejected")
    page.get_by_role("button", name="Record 3 answers").click()
    assert closing(page)[0] == "Approved 2 items, rejected 1 server"
    assert approved() == {"junk": [], "notes": ["t0", "t1"]}


def test_clear_takes_back_trust_too(serving, visit):
    git("init")
    Path("AGENTS.md").write_text("Be brief.\n")
    page = visit(serving("approve").address)
    page.get_by_label("Trust").check()
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_label("Trust")).not_to_be_checked()
    page.click("#actions [data-tick=all]")
    page.get_by_role("button", name="Approve 1 item").click()
    assert closing(page) == ("Approved 1 item", ["approved 1 file"])
    assert file_states() == {"AGENTS.md": "approved"}


@pytest.mark.parametrize(("answer", "names"), [("y", {"s": ["t1"]}), ("n", {})])
def test_ctrl_c_asks_about_what_was_ticked(visit, answer, names):
    child = terminal("approve", write_json(Path("s.json"), many(3)), "--browser", env={"BROWSER": "true"})
    child.expect(r"http://127\S+(?=\s)")
    tick(visit(child.match[0]), "t1")
    child.sendintr()
    child.expect(QUESTION)
    child.sendline(answer)
    assert finish(child)[0] == 130
    assert approved() == names


def test_risk_comes_first_the_rest_is_folded_and_a_reload_keeps_the_place(serving, visit, home):
    for number in range(30):
        skill = home / f".claude/skills/job-{number}"
        skill.mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\ndescription: Does job {number}.\n---\n" + "A step.\n" * 50)
        (skill / "notes.md").write_text("A note.\n")
    write_json(Path("long.json"), many(200))
    write_json(Path("sly.json"), {"tools": [*many(30)["tools"], tool("hides", HI)]})
    page = visit(serving("approve", "long.json", "sly.json", "--instructions").address)
    expect(page.locator("section h2").first).to_have_text("Server sly errors")
    expect(page.locator("article:visible h3")).to_have_text(["tool hides"])
    expect(page.locator("article:visible")).to_be_in_viewport()
    expect(page.locator(".quotes")).to_contain_text("Does job 29.")

    page.get_by_role("region", name="long").get_by_text("Read it all").click()
    place = page.get_by_role("heading", name="tool t150", exact=True)
    place.scroll_into_view_if_needed()
    expect(place).to_be_in_viewport()
    page.reload()
    expect(place).to_be_in_viewport()

    page.get_by_role("region", name="Skills in").get_by_role("button", name="Tick all").click()
    page.get_by_role("button", name="Approve 30 items").click()
    title, lines = closing(page)
    assert title == "Approved 30 items"
    assert "approved 30 skills" in lines


def test_one_page_has_a_server_that_did_not_start_and_an_agent_with_its_server(visit, home):
    broken = {"command": sys.executable, "args": ["-c", "raise SystemExit('No key.')"]}
    configure(home / ".claude.json", notes=Scripted(tools=[tool()]), broken=broken)
    agent = home / ".claude/agents/helper.md"
    agent.parent.mkdir(parents=True)
    command, *arguments = Scripted(tools=[tool("search")]).argv
    servers = f"mcpServers:\n  - wiki:\n      command: {command}\n      args: {json.dumps(arguments)}\n"
    agent.write_text(f"---\nname: helper\ndescription: Helps.\n{servers}---\nHelp the user.\n")
    child = terminal("setup", "--browser", env={"BROWSER": "true"})
    child.expect(QUESTION)
    child.sendline("a")
    child.expect(r"http://127\S+(?=\s)")
    page = visit(child.match[0])
    section = page.get_by_role("region", name="broken")
    expect(section).to_contain_text("Not checked")
    expect(section).to_contain_text("No key.")
    expect(section.locator("input")).to_have_count(0)
    expect(page.get_by_role("region", name="Server wiki")).to_be_visible()
    expect(page.get_by_role("region", name="Your own files")).to_contain_text("Help the user.")

    page.click("#actions [data-tick=all]")
    page.click("#approve")
    while child.expect([QUESTION, pexpect.EOF, "http://127"]) == 0:
        child.sendline("y")
    assert child.after is pexpect.EOF
    finish(child)
    assert set(file_states().values()) == {"approved"}
