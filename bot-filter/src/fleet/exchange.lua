-- Stores the caller's changes where they are later, forgets old ones, and returns the next page of everyone's.
local entries, order, ends, state = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local new_epoch, seen, page = ARGV[1], ARGV[2], ARGV[3]
local VERSION_DIGITS = 60

redis.call('HSETNX', state, 'epoch', new_epoch)
local position = tonumber(redis.call('HGET', state, 'position') or 0)
for at = 4, #ARGV, 3 do
    local key, value, until_second = ARGV[at], ARGV[at + 1], ARGV[at + 2]
    local known = redis.call('HGET', entries, key)
    if not known or known:sub(1, VERSION_DIGITS) < value:sub(1, VERSION_DIGITS) then
        position = position + 1
        redis.call('HSET', entries, key, value)
        redis.call('ZADD', order, position, key)
        if until_second == '' then redis.call('ZREM', ends, key) else redis.call('ZADD', ends, until_second, key) end
    end
end
if #ARGV > 3 then redis.call('HSET', state, 'position', position) end

local over = redis.call('ZRANGEBYSCORE', ends, '-inf', '(' .. redis.call('TIME')[1], 'LIMIT', 0, page)
if #over > 0 then
    redis.call('HDEL', entries, unpack(over))
    redis.call('ZREM', order, unpack(over))
    redis.call('ZREM', ends, unpack(over))
end

local keys = redis.call('ZRANGEBYSCORE', order, '(' .. seen, '+inf', 'LIMIT', 0, page)
local values = {}
if #keys > 0 then
    seen = redis.call('ZSCORE', order, keys[#keys])
    values = redis.call('HMGET', entries, unpack(keys))
end
return { redis.call('HGET', state, 'epoch'), seen, values }
