"""The console, in headless Chromium and over plain HTTP."""

import csv
import json
import re
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from harness import lathe
from harness.browser import address, ask, run_browser, visit
from harness.commands import binary, takt
from harness.process import LOOPBACK, Process, wait_until

ASSET = "<b>lathe&1 ?%\"'"
USER = "<i>Anna Ö"
COMMENT = '<script>alert(1)</script> & "hard" stock\n=1+1'
# A hold is issued however slow the machine is.
PATIENT = "lifetime_s = 60\n"


@pytest.fixture
def faults():
    found = []
    yield found
    assert not found


@pytest.fixture
def browser():
    with run_browser() as browser:
        yield browser


def add_user(plant, name, *options):
    return takt("user", "add", name, *options, "--config", plant.config).stdout.strip()


def break_a_tool(plant, client, asset="lathe1"):
    """Gives the alarm."""
    lathe.publish(client, plant.topic(asset, "tags"), lathe.cycle(102, broken=True))
    topic = plant.topic(asset, "verdicts/breakage")
    return client.wait_for(topic, lambda message: message.json["verdict"] == "alarm").json


def wait_for_loads(server, alarm_path):
    """Until the export holds exactly the loads that `break_a_tool` sent."""

    def exported():
        rows = csv.DictReader(ask(server, f"{alarm_path}/readings.csv").text.splitlines())
        return [float(row["value"]) for row in rows if row["tag"] == "spindle_load"]

    sent = [load for load, _, _ in lathe.cycle(102, broken=True)]
    wait_until(lambda: exported() == sent, "the readings")


def mode(client, plant, asset="lathe1"):
    return client.messages(plant.topic(asset, "status"))[-1].json["jobs"]["breakage"]["mode"]


def test_an_operator_answers_an_alarm_and_changes_a_mode(
    journal_plant, lathe_model, browser, faults
):
    plant = journal_plant
    plant.configure(lathe.asset(lathe_model, name=json.dumps(ASSET)) + PATIENT)
    client, server = plant.client(), plant.start()
    password = add_user(plant, USER)
    page = visit(browser, address(server), faults)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    tile = page.locator(".tile")
    expect(tile).to_contain_text(re.compile("Not watching.*No readings yet"))
    expect(tile.locator("h2")).to_have_text(f"{ASSET} breakage")

    alarm = break_a_tool(plant, client, ASSET)
    expect(tile.locator(".state")).to_have_text("Alarm")
    tile.click()
    expect(page.locator("h1")).to_have_text(alarm["reason"])
    expect(page.locator("main")).to_contain_text("Issued feed_hold = 1")
    expect(page.locator("#readings").get_by_role("img", name="spindle_load")).to_be_visible()
    wait_for_loads(server, f"/alarms/{alarm['id']}")
    report = ask(server, page.get_by_role("link", name="Training report").get_attribute("href"))
    assert report.text == (lathe_model / "report.html").read_text()
    assert report.headers["Content-Security-Policy"].startswith("sandbox;")

    page.get_by_role("link", name="Log in to acknowledge").click()
    page.get_by_label("Name").fill(USER)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.get_by_label("False alarm").check()
    page.get_by_label("Comment").fill(COMMENT)
    clock = page.locator("#clock")
    expect(clock).not_to_have_text(clock.inner_text())
    expect(page.get_by_label("Comment")).to_have_value(COMMENT)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#receipt")).to_contain_text("Carried out")
    expect(page.locator("#remarks")).to_contain_text(f"Acknowledged: false alarm{USER}")
    assert page.locator("#remarks .comment").inner_text() == COMMENT

    page.get_by_role("link", name=ASSET).click()
    page.get_by_role("link", name="shadow").click()
    expect(page.locator("main")).to_contain_text("Takt will no longer stop or adjust")
    assert mode(client, plant, ASSET) == "auto"
    page.get_by_role("button", name="Set the mode to shadow").click()
    expect(page.locator("#receipt")).to_contain_text(re.compile("Carried out.*set to shadow"))
    wait_until(lambda: mode(client, plant, ASSET) == "shadow", "MQTT to show the mode")

    # A server that hangs keeps its connections open, which is the harder case.
    page.get_by_role("link", name="Changes").click()
    server.send(signal.SIGSTOP)
    expect(page.locator("#lost")).to_be_visible()
    server.restart()
    expect(page.locator("#lost")).to_be_hidden()
    expect(page.locator("tbody tr")).to_contain_text(
        [re.compile(f"shadow{USER}Carried out"), "Acknowledged: false alarm"]
    )
    assert all(url.startswith(address(server)) for url in fetched)
    assert password not in server.log() + (plant.folder / "users.toml").read_text()


def test_every_replica_sees_the_whole_plant_and_a_dead_step_shows(
    plant, lathe_model, browser, faults
):
    names = [f"lathe{number}" for number in range(1, 7)]
    plant.configure("".join(lathe.asset(lathe_model, name=name) for name in names))
    token, client = add_user(plant, "tablet", "--token"), plant.client()
    first = plant.start("console", wait=False)
    plant.start_apart()
    alarm = break_a_tool(plant, client)
    second = plant.start("console", name="console2")

    # A cookie knows no port, so one session serves for both replicas.
    page = visit(browser, f"{address(first)}/login?token={token}", faults)
    for replica in (first, second):
        page.goto(address(replica))
        expect(page.locator(".tile .state")).to_have_text(["Alarm"] + ["Not watching"] * 5)
    page.locator(".entry").click()
    expect(page.locator("#readings").get_by_role("img", name="spindle_load")).to_be_visible()
    page.get_by_role("button", name="Acknowledge").click()
    page.goto(f"{address(first)}/alarms/{alarm['id']}")
    expect(page.locator("#remarks")).to_contain_text("Acknowledgedtablet")

    plant["decide"].kill()
    page.goto(address(first))
    expect(page.locator(".tile .state")).to_have_text(["No contact"] * 6)
    raised = ask(first, "/assets/lathe2/breakage/mode", {"mode": "auto"}, bearer(token))
    assert (raised.status, raised.text[:19]) == (503, "Nothing was changed")
    page.goto(f"{address(first)}/assets/lathe2/breakage/mode?to=off")
    page.get_by_role("button", name="Set the mode to off").click()
    expect(page.locator("#receipt")).to_contain_text("Not carried out yet")
    plant["decide"].start()
    expect(page.locator("#receipt")).to_contain_text(re.compile("Carried out.*set to off"))
    assert second.terminate() == 0
    assert "WARN" not in second.log()


def test_an_alarm_that_the_log_has_lost_comes_from_the_archive(journal_plant, lathe_model):
    plant = journal_plant
    plant.configure(f"[archive]\nflush_s = 0.3\n{lathe.asset(lathe_model)}{PATIENT}")
    token, client, server = add_user(plant, "mes", "--token"), plant.client(), plant.start()
    path = f"/alarms/{break_a_tool(plant, client)['id']}"
    form = {"label": "confirmed", "comment": "new insert"}
    wait_until(lambda: ask(server, f"{path}/acknowledge", form, bearer(token)).status == 200, "it")
    wait_for_loads(server, path)
    wait_until(lambda: list(plant.folder.glob("*/archive/answers/*/*/*.parquet")), "the archive")
    assert server.terminate() == 0
    (plant.folder / "plant-data" / "journal.redb").unlink()
    server.start()
    server.wait_ready()
    wait_until(lambda: ask(server, path).status == 200, "the archive to be read")
    page = ask(server, path).text
    assert all(part in page for part in ("Acknowledged: confirmed", "new insert", "feed_hold = 1"))
    wait_for_loads(server, path)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_no_change_is_made_without_the_right_to(journal_plant, lathe_model, browser, faults):
    plant = journal_plant
    plant.configure(lathe.asset(lathe_model, mode="advisory"))
    password, token = add_user(plant, "anna"), add_user(plant, "mes", "--token")
    wall = add_user(plant, "wall", "--token", "--read-only")
    client, server = plant.client(), plant.start()
    client.wait_for(plant.topic("lathe1", "status"))
    path, off = "/assets/lathe1/breakage/mode", {"mode": "off"}

    login = ask(server, "/login", {"name": "anna", "password": password})
    cookie, *flags = login.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(flags)
    anna = {"Cookie": cookie}
    seal = re.search('name="seal" value="(.*?)"', ask(server, f"{path}?to=off", None, anna).text)[1]
    for form, headers, status in [
        (off, {}, 401),
        (off, bearer("takt_wrong"), 401),
        (off, bearer(wall), 403),
        (off, anna, 403),
        ({**off, "seal": seal}, {**anna, "Origin": "http://elsewhere.example"}, 403),
        ({"mode": "auto"}, bearer(token), 409),
    ]:
        assert ask(server, path, form, headers).status == status, (form, status)

    # A page on another port of this host gets the browser's cookie sent along.
    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            form = f'<form method="post" action="{address(server)}{path}">'
            self.wfile.write(f'{form}<button name="mode" value="off">Go</button>'.encode())

    page = visit(browser, f"{address(server)}/login?token={token}", faults)
    with HTTPServer((LOOPBACK, 0), Elsewhere) as elsewhere:
        Thread(target=elsewhere.serve_forever, daemon=True).start()
        page.goto(f"http://{LOOPBACK}:{elsewhere.server_port}/")
        page.get_by_role("button").click()
        expect(page.locator("main")).to_contain_text("a page of another site")
        page.context.close()
        elsewhere.shutdown()
    assert mode(client, plant) == "advisory"
    assert ask(server, path, {"mode": "shadow"}, bearer(token)).text == "carried out\n"
    assert ask(server, path, {**off, "seal": seal}, anna).status == 303
    wait_until(lambda: mode(client, plant) == "off", "the change")

    # Under any name but this machine's own, looking needs a login too.
    far = {"Host": "takt.example", "Accept": "text/html"}
    for page_path in ("/", "/alarms", "/changes", "/assets/lathe1"):
        led_to = ask(server, page_path, None, far).headers["Location"]
        assert led_to == f"/login?next={quote(page_path, safe='')}"
        assert ask(server, page_path, None, far | bearer(wall)).status == 200
    assert "lathe1" not in ask(server, "/login", None, far).text

    takt("user", "remove", "anna", "--config", plant.config)
    wait_until(lambda: ask(server, "/", None, far | anna).status == 303, "the session to end")
    guesses = [ask(server, "/login", {"name": "bo", "password": str(n)}).status for n in range(8)]
    assert (guesses[:5], guesses[-1]) == ([401] * 5, 429)


@pytest.mark.alone
def test_the_demo_prints_a_link_behind_which_each_alarm_has_evidence(tmp_path, browser, faults):
    demo = Process("demo", [binary("takt"), "demo", "--seconds", "240"], tmp_path)
    try:
        link = wait_until(lambda: re.search(r"console at (\S+)\n", demo.log()), "the link", 200)[1]
        page = visit(browser, link, faults)
        expect(page.locator(".tile")).to_have_count(5)
        for asset, evidence in [
            ("goods-in", "Around Ti K"),
            ("gearbox1", "The image that was judged"),
            ("mill1", "Flank wear"),
        ]:
            page.get_by_role("link", name="Plant").click()
            page.locator(".entry", has_text=asset).click()
            expect(page.locator("#evidence").get_by_role("img", name=evidence)).to_be_visible()
        page.get_by_label("Measured value").fill("0.31")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#remarks")).to_contain_text("measured 0.31demo")
        assert demo.terminate() == 0
    finally:
        demo.kill()
