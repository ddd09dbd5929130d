-- For Apache, a request is mod_lua's `r`. Each thread has its own copy of this script's variables.
local apache = {}
local idle_connection

-- Apache has joined repeated lines already.
function apache.header(r, name)
    return r.headers_in[name]
end

function apache.set_header(r, name, value)
    r.headers_in[name] = value
end

function apache.host(r)
    return r.headers_in["Host"] or ""
end

-- mod_remoteip replaces the client's address, but the daemon decides for itself whom to believe. It
-- is told that Apache takes the peer for a proxy, so that it does not take that proxy for the client.
function apache.peers(r)
    local peer = r.subprocess_env["bot_filter_peer"] or r.useragent_ip
    return peer == r.useragent_ip and peer or r.useragent_ip .. ", " .. peer .. ";proxy"
end

function apache.scheme(r)
    return r.is_https and "https" or "http"
end

function apache.method(r)
    return r.method
end

function apache.target(r)
    return r.unparsed_uri
end

function apache.warn(r, text)
    r:warn(text)
end

local function open()
    local path = ADDRESS:match("^unix:(.+)")
    local connection = assert(path and require("socket.unix").stream() or require("socket").tcp())
    connection:settimeout(TIMEOUT_SECONDS, "t")
    local is_connected, problem
    if path then
        is_connected, problem = connection:connect(path)
    else
        is_connected, problem = connection:connect(ADDRESS:match("^%[?(.-)%]?:(%d+)$"))
    end
    if not is_connected then
        connection:close()
        error(problem, 0)
    end
    return connection
end

function apache.connect()
    if idle_connection then
        local connection = idle_connection
        idle_connection = nil
        return connection, nil, true
    end
    -- This also fails if LuaSocket is missing.
    local is_open, result = pcall(open)
    if not is_open then
        return nil, result
    end
    return result
end

-- Returns the answer's head, and none of its body. LuaSocket reads all the lines at once.
function apache.receive_head(connection)
    local head = ""
    repeat
        local text = assert(connection:receive("*l"))
        head = head .. text .. "\n"
    until text == ""
    return head, ""
end

function apache.keep(connection)
    idle_connection = connection
end

-- Apache resets an HTTP/2 stream that it answers before the body is in, and curl then loses the answer.
local MAX_DISCARDED_BYTES = 1024 * 1024

local function discard_the_body(r)
    local length = tonumber(r.headers_in["Content-Length"] or "") or 0
    if r.protocol == "HTTP/2.0" and length > 0 and length <= MAX_DISCARDED_BYTES then
        r:requestbody("/dev/null")
    end
end

function bot_filter(r)
    if not r.headers_in_table then
        r:warn("bot-filter needs Apache 2.4.42 or later, so the request passes")
        return apache2.DECLINED
    end
    -- A rewrite, a subrequest or an error page comes here again, and keeps the first answer. Apache
    -- renames the variables at each redirect.
    local variables = r.subprocess_env
    local is_seen = not r.is_initial_req
        and (variables["bot_filter_seen"] or variables["REDIRECT_bot_filter_seen"])
    variables["bot_filter_seen"] = "1"
    if is_seen then
        return apache2.DECLINED
    end
    for name in pairs(r:headers_in_table()) do
        if is_reserved(name:lower()) then
            r.headers_in[name] = nil
        end
    end
    -- An early error reaches its error page without having come here, and is turned away already.
    local stop = r.is_initial_req and check(apache, r, r:clock() / 1e6)
    if not stop then
        return apache2.DECLINED
    end
    discard_the_body(r)
    r.status = stop.status
    for _, name in ipairs(STOP_HEADERS) do
        r.headers_out[name] = stop.headers[name:lower()]
    end
    r.content_type = stop.headers["content-type"] or "text/plain"
    r:puts(stop.body)
    return apache2.OK
end
