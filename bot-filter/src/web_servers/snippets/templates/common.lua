-- It hands a request to the daemon, and hands the answer back. It holds none of the settings.

local ADDRESS = "@ADDRESS@"
local USES_HINTS = @USES_HINTS@
local HINT_SECONDS = @HINT_SECONDS@
local TIMEOUT_SECONDS = 0.4
local CLIENT_HEADERS = { @CLIENT_HEADERS@ }
local VERDICT_HEADERS = { @VERDICT_HEADERS@ }
local STOP_HEADERS = { @STOP_HEADERS@ }
local STOP_STATUSES = { [303] = true, [403] = true, [429] = true, [431] = true }
local MAX_HINTS = @MAX_HINTS@
local MAX_HINT_BYTES = 512
local MAX_KNOWN_ANSWERS = 64

-- Applications read X_Bot_Verdict and X.Bot.Verdict as X-Bot-Verdict. `name` is in lower case.
local function is_reserved(name)
    -- The first test is far cheaper than a pattern, and settles nearly every header.
    return name:byte(1) == 120 and name:find("^x%Wbot%W") ~= nil
end

-- Each kind of hint has its own table, so that many targets cannot push the User-Agents out.
local function new_hints()
    return { given_at = {}, count = 0 }
end
local free_agents, plain_agents, free_targets = new_hints(), new_hints(), new_hints()

local function keep_hint(hints, key, now)
    if #key > MAX_HINT_BYTES then
        return
    end
    if not hints.given_at[key] then
        if hints.count == MAX_HINTS then
            hints.given_at, hints.count = {}, 0
        end
        hints.count = hints.count + 1
    end
    hints.given_at[key] = now
end

local function has_hint(hints, key, now)
    local given_at = hints.given_at[key]
    -- Setting the clock back must not make a hint last longer.
    return given_at ~= nil and given_at <= now and now < given_at + HINT_SECONDS
end

-- `server` reads one web server's request, and connects to the daemon. Its functions are below.
local function is_hinted(server, request, now)
    local target = server.target(request)
    -- Signed requests, and those for the daemon's own paths, are always asked about.
    if server.header(request, "signature-agent") or target:sub(1, 13) == "/.bot-filter/" then
        return false
    end
    local agent = server.header(request, "user-agent") or ""
    if has_hint(free_agents, agent, now) then
        return true
    end
    return has_hint(plain_agents, agent, now)
        and has_hint(free_targets, server.host(request) .. " " .. target, now)
end

local function take_hint(server, request, hint, now)
    local agent = server.header(request, "user-agent") or ""
    if hint == "agent" then
        keep_hint(free_agents, agent, now)
    elseif hint == "target" then
        keep_hint(plain_agents, agent, now)
        keep_hint(free_targets, server.host(request) .. " " .. server.target(request), now)
    end
end

local function in_lower_case(names)
    local lower = {}
    for index, name in ipairs(names) do
        lower[index] = name:lower()
    end
    return lower
end
local CLIENT_KEYS, VERDICT_KEYS = in_lower_case(CLIENT_HEADERS), in_lower_case(VERDICT_HEADERS)

local function line(name, value)
    if not value then
        return ""
    end
    -- A plain search is far cheaper than a pattern, and nearly always finds nothing.
    if value:find("\r", 1, true) or value:find("\n", 1, true) then
        value = value:gsub("[\r\n]", " ")
    end
    return name .. ": " .. value .. "\r\n"
end

local function describe(server, request)
    local own = ""
    for index = 1, #CLIENT_KEYS do
        local value = server.header(request, CLIENT_KEYS[index])
        if value then
            own = own .. line(CLIENT_HEADERS[index], value)
        end
    end
    -- The daemon joins lines of one name, so this server's own entry ends each chain.
    return "GET /check HTTP/1.1\r\nHost: bot-filter\r\n" .. own
        .. line("X-Forwarded-For", server.header(request, "x-forwarded-for"))
        .. line("X-Forwarded-For", server.peers(request))
        .. line("X-Forwarded-Proto", server.header(request, "x-forwarded-proto"))
        .. line("X-Forwarded-Proto", server.scheme(request))
        .. line("X-Forwarded-Host", server.host(request))
        .. line("X-Forwarded-Method", server.method(request))
        .. line("X-Forwarded-Uri", server.target(request))
        .. "\r\n"
end

-- The answer's headers have their names in lower case.
local function parse(head)
    local status = assert(tonumber(head:match("^HTTP/1%.%d (%d+)")), "this is not HTTP")
    local answer = { status = status, headers = {}, body = "" }
    for name, value in head:gmatch("\n([^:\r\n]+): *([^\r\n]*)") do
        answer.headers[name:lower()] = value
    end
    answer.length = tonumber(answer.headers["content-length"])
    answer.leaves_it_open = answer.length ~= nil and answer.headers["connection"] ~= "close"
    return answer
end

-- Nearly every request that passes gets one of a few answers, to the byte, so each is parsed once.
local known_answers, known_count = {}, 0

-- Returns the answer. It raises an error if there is none.
local function exchange(server, connection, question)
    assert(connection:send(question))
    local head, body = server.receive_head(connection)
    if known_answers[head] then
        return known_answers[head]
    end
    local answer = parse(head)
    if answer.length and answer.length > #body then
        body = body .. assert(connection:receive(answer.length - #body))
    end
    answer.body = body
    if answer.status == 200 and answer.length == 0 then
        if known_count == MAX_KNOWN_ANSWERS then
            known_answers, known_count = {}, 0
        end
        known_answers[head], known_count = answer, known_count + 1
    end
    return answer
end

-- Returns the answer, or nothing and the reason.
local function ask(server, question)
    while true do
        local connection, problem, is_reused = server.connect()
        if not connection then
            return nil, problem
        end
        local has_answered, result = pcall(exchange, server, connection, question)
        if has_answered and result.leaves_it_open then
            server.keep(connection)
        else
            connection:close()
        end
        if has_answered then
            return result
        end
        -- The daemon closes idle connections, so a reused one gets another try.
        if not is_reused or result:find("timeout", 1, true) then
            return nil, result
        end
    end
end

local function set_verdict(server, request, answer)
    for index = 1, #VERDICT_KEYS do
        local value = answer.headers[VERDICT_KEYS[index]]
        if value and value ~= "" then
            server.set_header(request, VERDICT_HEADERS[index], value)
        end
    end
end

-- Returns the answer if it stops the request. The request gets the verdict, if there is one.
local function check(server, request, now)
    if USES_HINTS and is_hinted(server, request, now) then
        return
    end
    local answer, problem = ask(server, describe(server, request))
    if not answer then
        server.warn(request, "bot-filter did not answer, so the request passes: " .. problem)
        return
    end
    -- A question that is too large is not read, so its 431 comes with no reason.
    if STOP_STATUSES[answer.status] and (answer.headers["x-bot-reason"] or answer.status == 431) then
        -- No application sees it, but the server's log can.
        set_verdict(server, request, answer)
        return answer
    end
    local hint = USES_HINTS and answer.headers["x-bot-hint"]
    if hint then
        -- The application sees the same whether or not this visitor happened to be asked about.
        take_hint(server, request, hint, now)
    elseif answer.status == 200 then
        set_verdict(server, request, answer)
    end
end
