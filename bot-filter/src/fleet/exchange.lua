-- Stores the caller's changes where they are later, forgets old ones, and returns the next batch of everyone's.
--
--   entries  a hash: each entry's version, followed by its JSON
--   order    a sorted set: the position at which each entry last changed
--   ends     a sorted set: the second at which each entry may be forgotten
--   state    a hash: the last position; the epoch, which changes whenever data is lost; and the time
--            of the latest lift that has been forgotten
--
-- A fleet is upgraded one host at a time, and each host runs its own script, so the layout only ever gains.
local entries, order, ends, state = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local new_epoch, seen, batch_size = ARGV[1], ARGV[2], ARGV[3]
-- Times are 20 digits, as a version's first are, so they compare as text. `Membership` explains these two.
local in_step_at, known_forgotten_until = ARGV[4], ARGV[5]
local known_epoch = ARGV[6]
local FIRST_CHANGE = 7
local TIME_DIGITS, VERSION_DIGITS = 20, 60
local NEVER = string.rep('0', TIME_DIGITS)
local MAX_FORGOTTEN = 4000

-- Redis evicts whole keys, and any host's next write creates the key again. So each key holds a
-- marker, which only this script writes. The markers' scores are outside the ranges that hosts read.
local MARKER = 'marker'
local markers = redis.call('HEXISTS', entries, MARKER) + redis.call('HEXISTS', state, MARKER)
    + (redis.call('ZSCORE', order, MARKER) and 1 or 0) + (redis.call('ZSCORE', ends, MARKER) and 1 or 0)

local function last_position()
    return tonumber(redis.call('HGET', state, 'position') or 0)
end

-- The keys that 0.1.0 stored have no markers, and are kept if they agree.
local function keys_agree()
    local newest = redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2]
    if redis.call('HLEN', entries) ~= redis.call('ZCARD', order) then return false end
    -- A fleet that has never shared an entry has lost nothing.
    if not newest then return last_position() == 0 end
    return tonumber(newest) <= last_position()
end

if markers < #KEYS then
    -- Starting from nothing gives a new epoch, and then every host offers all its entries again.
    if markers > 0 or not keys_agree() then redis.call('UNLINK', unpack(KEYS)) end
    redis.call('HSETNX', state, 'epoch', new_epoch)
    redis.call('HSET', state, MARKER, '')
    redis.call('HSET', entries, MARKER, '')
    redis.call('ZADD', order, 0, MARKER)
    redis.call('ZADD', ends, '+inf', MARKER)
end

local forgotten_until = redis.call('HGET', state, 'forgotten_until') or NEVER
local epoch = redis.call('HGET', state, 'epoch')
-- A caller that has yet to hear of a loss has not offered its entries again. Were its time taken now,
-- a host that returns would take each missing entry for a lifted one.
local latest = known_epoch == epoch and known_forgotten_until or NEVER
local ended = redis.call('ZRANGEBYSCORE', ends, '-inf', '(' .. redis.call('TIME')[1], 'LIMIT', 0, MAX_FORGOTTEN)
if #ended > 0 then
    for _, value in ipairs(redis.call('HMGET', entries, unpack(ended))) do
        -- An entry that merely ran out has ended no other.
        local has_ended_another = value
            and (value:sub(VERSION_DIGITS - TIME_DIGITS + 1, VERSION_DIGITS) ~= NEVER or value:find('"shortens":true', 1, true))
        if has_ended_another and value:sub(1, TIME_DIGITS) > latest then latest = value:sub(1, TIME_DIGITS) end
    end
    redis.call('HDEL', entries, unpack(ended))
    redis.call('ZREM', order, unpack(ended))
    redis.call('ZREM', ends, unpack(ended))
end
if latest > forgotten_until then
    forgotten_until = latest
    redis.call('HSET', state, 'forgotten_until', latest)
end

local has_missed_a_lift = in_step_at < forgotten_until
local turned_down = {}
local position = last_position()
for at = FIRST_CHANGE, #ARGV, 3 do
    local key, value, end_second = ARGV[at], ARGV[at + 1], ARGV[at + 2]
    local stored = redis.call('HGET', entries, key)
    if not stored and has_missed_a_lift and value:sub(1, TIME_DIGITS) < in_step_at then
        turned_down[#turned_down + 1] = (at - FIRST_CHANGE) / 3
    elseif (stored or ''):sub(1, VERSION_DIGITS) < value:sub(1, VERSION_DIGITS) then
        position = position + 1
        redis.call('HSET', entries, key, value)
        redis.call('ZADD', order, position, key)
        if end_second == '' then redis.call('ZREM', ends, key) else redis.call('ZADD', ends, end_second, key) end
    end
end
if #ARGV >= FIRST_CHANGE then redis.call('HSET', state, 'position', position) end

local values = {}
local changed = redis.call('ZRANGEBYSCORE', order, '(' .. seen, '+inf', 'WITHSCORES', 'LIMIT', 0, batch_size)
for at = 1, #changed, 2 do
    values[#values + 1] = redis.call('HGET', entries, changed[at])
    seen = changed[at + 1]
end
return { epoch, seen, values, turned_down, forgotten_until }
