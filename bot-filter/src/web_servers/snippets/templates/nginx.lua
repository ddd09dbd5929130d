-- For nginx, a request is the table of its headers. All else comes from nginx's variables.
local nginx = {}
local var = ngx.var

function nginx.header(headers, name)
    -- A plain index would also try other spellings, slowly.
    local value = rawget(headers, name)
    if type(value) == "table" then
        return table.concat(value, name == "cookie" and "; " or ", ")
    end
    return value
end

function nginx.set_header(_, name, value)
    ngx.req.set_header(name, value)
end

-- $host is the name that nginx routes by, and it lacks the port.
function nginx.host(headers)
    local written = nginx.header(headers, "host")
    local host = var.host or ""
    if not written or written == host then
        return host
    end
    return host .. (written:match(":%d+$") or "")
end

-- The realip module replaces $remote_addr, but the daemon decides for itself whom to believe. It is
-- told that nginx takes the peer for a proxy, so that it does not take that proxy for the client.
function nginx.peers()
    local client, behind = var.remote_addr, var.proxy_protocol_addr
    local peer = var.realip_remote_addr or client
    if behind and behind ~= "" then
        return behind .. ", " .. peer .. ";proxy-protocol"
    end
    return peer == client and peer or peer .. ";proxy"
end

function nginx.scheme()
    return var.scheme
end

function nginx.method()
    return var.request_method
end

function nginx.target()
    return var.request_uri or ""
end

function nginx.warn(_, text)
    ngx.log(ngx.ERR, text)
end

local POOL = { pool = "bot-filter", pool_size = 64 }
local HOST, PORT = ADDRESS:match("^(.+):(%d+)$")
PORT = not ADDRESS:find("^unix:") and tonumber(PORT)

function nginx.connect()
    local connection = ngx.socket.tcp()
    connection:settimeout(TIMEOUT_SECONDS * 1000)
    local is_connected, problem
    if PORT then
        is_connected, problem = connection:connect(HOST, PORT, POOL)
    else
        is_connected, problem = connection:connect(ADDRESS, POOL)
    end
    if not is_connected then
        return nil, problem
    end
    return connection, nil, connection:getreusedtimes() > 0
end

local MAX_HEAD_BYTES = 65536

-- Returns the answer's head, and as much of its body as came with that.
function nginx.receive_head(connection)
    local text = ""
    repeat
        assert(#text < MAX_HEAD_BYTES, "this is not HTTP")
        text = text .. assert(connection:receiveany(MAX_HEAD_BYTES))
    until text:find("\r\n\r\n", 1, true)
    local _, last = text:find("\r\n\r\n", 1, true)
    return text:sub(1, last), text:sub(last + 1)
end

function nginx.keep(connection)
    connection:setkeepalive(20000)
end

-- An internal redirect or a subrequest comes here again, and keeps the first answer. Being internal
-- is not enough, because an early error reaches its error page without having come here.
-- LuaJIT compiles this only as a function of its own, apart from the loop below.
local function mark_if_new()
    if ngx.req.is_internal() and var.bot_filter_seen == "1" then
        return false
    end
    var.bot_filter_seen = "1"
    return true
end

return function()
    if not mark_if_new() then
        return
    end
    -- With 0, it returns every header, however many come first.
    local headers = ngx.req.get_headers(0)
    for name in pairs(headers) do
        if is_reserved(name) then
            ngx.req.clear_header(name)
        end
    end
    local stop = check(nginx, headers, ngx.now())
    if not stop then
        return
    end
    ngx.status = stop.status
    for _, name in ipairs(STOP_HEADERS) do
        ngx.header[name] = stop.headers[name:lower()]
    end
    ngx.header["Content-Length"] = #stop.body
    ngx.print(stop.body)
    -- The response is complete, so no error page replaces it.
    return ngx.exit(ngx.HTTP_OK)
end
