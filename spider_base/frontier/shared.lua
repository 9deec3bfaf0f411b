-- The frontier in Redis. Each call is one atomic step, timed by Redis's own clock.
-- KEYS[1] is the crawl's prefix. ARGV[1] is a JSON array: operation, worker, epoch, arguments.
--
--   crawl     hash   format, epoch, run_time, seeded, last_active, and the counters
--   tasks     hash   URL -> entry (MessagePack)
--   results   hash   URL -> result, as the worker packed it
--   q:HOST    zset   the host's waiting URLs, by priority and then by order of discovery
--   hosts     hash   host -> next start, requests in flight, interval
--   due       zset   hosts that have work, by next start
--   parked    set    hosts that wait for max_pages to allow more
--   later     zset   retries, by time
--   leases    zset   URLs in flight, by the end of their lease
--   stale     set    finished URLs whose links must be offered again
--   workers   zset   by the end of their lease
--   moves     list   seeds' redirects

local FORMAT, FIRST, SKIPPED = '1', -1e9, 3
local URL, TIER, DEPTH, HOPS, ROLE, PRIORITY, TRAIL, ATTEMPT, ROUND = 1, 2, 3, 4, 5, 6, 9, 10, 11
local operation, worker, epoch, args = unpack(cjson.decode(ARGV[1]))
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function call(command, name, ...) return redis.call(command, KEYS[1] .. name, ...) end
local function count(name, by) return call('HINCRBY', 'crawl', name, by) end
local function get(name, field)
  local packed = call('HGET', name, field)
  return packed and cmsgpack.unpack(packed)
end
local function put(name, field, value) call('HSET', name, field, cmsgpack.pack(value)) end
local function host_named(name) return get('hosts', name) or {start = 0, flying = 0} end
local function place(entry) return string.format('%012d', entry.number) .. entry.task[URL] end

-- An entry's state is 'waiting', 'later', 'flying' or 'done'.
local function enqueue(entry)
  entry.state, entry.lease = 'waiting', nil
  call('ZADD', 'q:' .. entry.host, entry.task[PRIORITY], place(entry))
  call('ZADD', 'due', 'NX', host_named(entry.host).start, entry.host)
end

local function wait_again(entry)
  entry.task[ATTEMPT], entry.task[ROUND] = 0, 0
  count('waiting', 1)
  enqueue(entry)
end

local function land(entry, change)
  local host = host_named(entry.host)
  host.flying = host.flying - 1
  if change then change(host) end
  put('hosts', entry.host, host)
  call('ZADD', 'due', host.start, entry.host)
  call('ZREM', 'leases', entry.task[URL])
  entry.lease = nil
end

local function refund()
  count('begun', -1)
  for _, name in ipairs(call('SMEMBERS', 'parked')) do call('ZADD', 'due', host_named(name).start, name) end
  call('DEL', 'parked')
end

local function outranks(a, b)
  if a[TIER] ~= b[TIER] then return a[TIER] < b[TIER] end
  if a[DEPTH] ~= b[DEPTH] then return a[DEPTH] < b[DEPTH] end
  return a[HOPS] < b[HOPS]
end

local function improves(a, b) return outranks(a, b) or a[ROLE] ~= b[ROLE] end

local function merge(host, offer)
  local entry, returns = get('tasks', offer[URL]), offer[ATTEMPT] < 0
  if not entry then
    entry = {task = offer, host = host, number = count('number', 1), state = 'done'}
    if offer[TIER] ~= SKIPPED then wait_again(entry) end
    return put('tasks', offer[URL], entry)
  end
  local old = entry.task
  local new = {unpack(outranks(offer, old) and offer or old)}
  if old[TIER] ~= SKIPPED and offer[TIER] ~= SKIPPED then
    new[ROLE], new[PRIORITY] = bit.bor(old[ROLE], offer[ROLE]), math.min(old[PRIORITY], offer[PRIORITY])
    new[ATTEMPT], new[ROUND] = old[ATTEMPT], old[ROUND]
    if returns then new[TRAIL] = offer[TRAIL] end
  end
  if not (returns or improves(new, old) or new[PRIORITY] < old[PRIORITY]) then return end
  entry.task = new
  if entry.state == 'waiting' then
    enqueue(entry)
  elseif entry.state == 'done' and (returns or new[TIER] < old[TIER]) then
    wait_again(entry)
  elseif entry.state == 'done' and new[TIER] ~= SKIPPED and improves(new, old) then
    call('SADD', 'stale', new[URL])
  end
  put('tasks', new[URL], entry)
end

local function release(turn)
  local url = turn.task[URL]
  local entry = get('tasks', url)
  if not entry or entry.lease ~= turn.lease then return false end -- The lease has expired.
  land(entry, function(host)
    host.interval = turn.interval or host.interval
    if not turn.asked then host.start = 0 end
    if turn.pause > 0 then host.start = math.max(host.start, now + turn.pause) end
  end)
  if turn.refund then refund() end
  if ARGV[2] ~= '' then call('HSET', 'results', url, ARGV[2]) end
  local task, back = entry.task, turn.back
  if back then
    task[ATTEMPT], task[ROUND] = back[ATTEMPT], back[ROUND]
    task[PRIORITY] = math.min(task[PRIORITY], back[PRIORITY])
    if turn.delay > 0 then
      entry.state = 'later'
      call('ZADD', 'later', now + turn.delay, url)
    else
      enqueue(entry)
    end
  elseif task[TIER] < turn.task[TIER] then
    task[ATTEMPT], task[ROUND] = 0, 0
    enqueue(entry)
  else
    entry.state = 'done'
    count('waiting', -1)
    count('done', 1)
    if turn.failed then count('failed', 1) end
    if improves(task, turn.task) then call('SADD', 'stale', url) end
  end
  put('tasks', url, entry)
  return true
end

local function take_back(name)
  for _, url in ipairs(call('ZRANGEBYSCORE', name, '-inf', now, 'LIMIT', 0, 100)) do
    local entry = get('tasks', url)
    if entry.state == 'flying' then
      land(entry)
      entry.task[PRIORITY] = FIRST -- It has had its share of max_pages.
    end
    call('ZREM', name, url)
    enqueue(entry)
    put('tasks', url, entry)
  end
end

-- Of some due hosts, the one with the fewest requests in flight. Hosts without work leave `due`.
local function best_host(held, spent)
  local best
  repeat
    local names, dropped = call('ZRANGEBYSCORE', 'due', '-inf', now, 'LIMIT', 0, 16 + #args.held), false
    for _, name in ipairs(names) do
      local host, head = host_named(name), call('ZRANGE', 'q:' .. name, 0, 0, 'WITHSCORES')
      local parked = head[1] and spent and tonumber(head[2]) > FIRST
      if parked then call('SADD', 'parked', name) end
      if parked or not head[1] or host.flying >= args.host_threads then
        call('ZREM', 'due', name)
        dropped = true
      elseif not held[name] and (not best or host.flying < best.host.flying) then
        best = {name = name, host = host, head = head[1]}
        if host.flying == 0 then return best end
      end
    end
  until best or not dropped
  return best
end

local operations = {}

function operations.claim()
  take_back('leases')
  take_back('later')
  local held = {}
  for _, name in ipairs(args.held) do held[name] = true end
  local best = best_host(held, args.budget and tonumber(call('HGET', 'crawl', 'begun')) >= args.budget)
  if not best then
    local times = {}
    for _, name in ipairs({'due', 'later', 'leases'}) do
      times[#times + 1] = tonumber(call('ZRANGE', name, 0, 0, 'WITHSCORES')[2])
    end
    if not call('HGET', 'crawl', 'seeded') then return {0} end
    if count('waiting', 0) == 0 then return {-1} end
    return {#times > 0 and math.max(0, math.min(unpack(times)) - now) or -1}
  end
  local url, host = best.head:sub(13), best.host
  local entry, interval = get('tasks', url), host.interval or args.intervals[best.name] or args.interval
  call('ZREM', 'q:' .. best.name, best.head)
  host.flying, host.start = host.flying + 1, now + interval
  put('hosts', best.name, host)
  call('ZADD', 'due', host.start, best.name)
  entry.state, entry.lease = 'flying', args.lease
  put('tasks', url, entry)
  call('ZADD', 'leases', now + args.span, url)
  if entry.task[PRIORITY] > FIRST then count('begun', 1) end
  return {0, cjson.encode(entry.task), entry.task[ROUND] > 0 and call('HGET', 'results', url) or ''}
end

function operations.update()
  if args.release and not release(args.release) then return 0 end
  for _, offer in ipairs(args.offers) do merge(offer[1], offer[2]) end
  return 1
end

function operations.stale()
  local url = call('SRANDMEMBER', 'stale')
  return url and {cjson.encode(get('tasks', url).task), call('HGET', 'results', url) or ''} or {}
end

function operations.refreshed()
  local url = args.task[URL]
  return improves(get('tasks', url).task, args.task) and 0 or call('SREM', 'stale', url)
end

function operations.move() return call('RPUSH', 'moves', args.move) end

function operations.seeded() return call('HSET', 'crawl', 'seeded', 1) end

function operations.renew()
  for url, lease in pairs(args.leases) do
    local entry = get('tasks', url)
    if entry and entry.lease == lease then call('ZADD', 'leases', now + args.span, url) end
  end
  call('HSET', 'crawl', 'last_active', now)
  return call('ZADD', 'workers', now + args.span, worker)
end

function operations.leave()
  for url, lease in pairs(args.leases) do
    local entry = get('tasks', url)
    if entry and entry.lease == lease then call('ZADD', 'leases', 0, url) end
  end
  return call('ZREM', 'workers', worker)
end

function operations.scan()
  local cursor, found = unpack(call('HSCAN', 'tasks', args.cursor, 'COUNT', 500))
  local rows = {cursor}
  for index = 1, #found, 2 do
    local entry = cmsgpack.unpack(found[index + 1])
    rows[#rows + 1] = cjson.encode({entry.number, entry.state == 'done', entry.task})
    rows[#rows + 1] = call('HGET', 'results', found[index]) or ''
  end
  return rows
end

function operations.open()
  call('ZREMRANGEBYSCORE', 'workers', '-inf', now)
  local format, active = call('HGET', 'crawl', 'format'), call('ZCARD', 'workers')
  if format and args.fresh then
    if active > 0 then return {'busy', active} end
    for _, host in ipairs(call('ZRANGE', 'due', 0, -1)) do call('UNLINK', 'q:' .. host) end
    for _, host in ipairs(call('SMEMBERS', 'parked')) do call('UNLINK', 'q:' .. host) end
    for _, host in ipairs(call('HKEYS', 'hosts')) do call('UNLINK', 'q:' .. host) end
    for name in ('crawl tasks results hosts due parked later leases stale moves'):gmatch('%S+') do call('UNLINK', name) end
    format = false
  end
  if format and format ~= FORMAT then return {'format', format} end
  local mode = 'join'
  if not format then
    mode = 'start'
    call('HSET', 'crawl', 'format', FORMAT, 'epoch', worker, 'run_time', args.run_time, 'begun', 0)
  elseif call('HGET', 'crawl', 'seeded') and count('waiting', 0) == 0 then
    mode = 'finished'
  elseif active == 0 and now - call('HGET', 'crawl', 'last_active') > args.span then
    call('HSET', 'crawl', 'begun', 1) -- A new run, with max_pages to itself.
    refund()
  end
  operations.renew()
  return {mode, unpack(call('HMGET', 'crawl', 'epoch', 'run_time', 'seeded'))}
end

if operation ~= 'open' and call('HGET', 'crawl', 'epoch') ~= epoch then return false end
local answer = operations[operation]()
return {answer, call('SCARD', 'stale'), call('LLEN', 'moves'), call('HMGET', 'crawl', 'done', 'waiting', 'failed')}
