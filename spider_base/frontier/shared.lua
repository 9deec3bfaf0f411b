-- The frontier in Redis. A call is one atomic list of steps, timed by Redis's own clock.
-- KEYS[1] is the crawl's prefix. ARGV[1] is JSON: the worker, its limits and the steps.
-- Further arguments are packed results, which a step names by their number.
--
--   crawl     hash   format, epoch, run_time, seeded, last_active, away, and the counters
--   tasks     hash   URL -> entry (MessagePack): task, host, number, state, lease
--   results   hash   URL -> result, as the worker packed it
--   q:HOST    zset   the host's waiting URLs, by priority and then by order of discovery
--   hosts     hash   host -> next start, requests in flight, interval
--   due       zset   hosts that have work, by next start
--   parked    set    hosts that wait for max_pages to allow more
--   later     zset   retries, by time
--   leases    zset   claimed URLs, by the end of their lease
--   stale     set    finished URLs whose links must be offered again
--   workers   zset   by the end of their lease
--   moves     list   seeds' redirects
--
-- An entry's state is 'waiting', 'later', 'flying', 'landed' (its host is free) or 'done'.

local FORMAT, FIRST, SKIPPED = '2', -1e9, 3
local PAGE, DATA = 1, 512 -- Role in values.py.
local FORMAT_1 = {
  'url', 'tier', 'depth', 'hops', 'role', 'priority', 'referrer', 'refusal', 'trail', 'attempt', 'round'
}
local given = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function call(command, name, ...) return redis.call(command, KEYS[1] .. name, ...) end
local function count(name, by) return call('HINCRBY', 'crawl', name, by) end

-- Records are read once in a call, and those that were changed are written at its end.
local read, changed = {tasks = {}, hosts = {}}, {tasks = {}, hosts = {}}
local function get(name, key)
  if read[name][key] == nil then
    local packed = call('HGET', name, key)
    read[name][key] = packed and cmsgpack.unpack(packed)
  end
  return read[name][key]
end
local function put(name, key, record)
  read[name][key], changed[name][key] = record, record
  return record
end

local function host_named(name) return get('hosts', name) or {start = 0, flying = 0} end
local function edit_host(name) return put('hosts', name, host_named(name)) end
local function upgraded(entry)
  if entry and entry.task[1] then -- Format 1 kept a task's fields by position.
    local task = {repeats = 0}
    for place, name in ipairs(FORMAT_1) do task[name] = entry.task[place] ~= '' and entry.task[place] or nil end
    entry.task = task
  end
  return entry
end
local function entry_of(url) return upgraded(get('tasks', url)) end
local function edit(url) return put('tasks', url, entry_of(url)) end
local expired = 0
local function leased(step)
  if (entry_of(step.url) or {}).lease == step.lease then return edit(step.url) end
  expired = 1
end

local function enqueue(entry)
  entry.state, entry.lease = 'waiting', nil
  call('ZADD', 'q:' .. entry.host, entry.task.priority, string.format('%012d', entry.number) .. entry.task.url)
  call('ZADD', 'due', 'NX', host_named(entry.host).start, entry.host)
end

local function start_over(entry)
  entry.task.attempt, entry.task.round, entry.task.revisit = 0, 0, nil
  enqueue(entry)
end

local function land(entry, start)
  local host = edit_host(entry.host)
  entry.state, host.flying, host.start = 'landed', host.flying - 1, start or host.start
  call('ZADD', 'due', host.start, entry.host)
end

local function unpark()
  for _, name in ipairs(call('SMEMBERS', 'parked')) do call('ZADD', 'due', host_named(name).start, name) end
  call('DEL', 'parked')
end

local function is_nearer(a, b) return a.depth < b.depth or (a.depth == b.depth and a.hops < b.hops) end
local function wants_more(a, b)
  local is_now_page = bit.band(a.role or 0, PAGE) > 0 and bit.band(b.role or 0, PAGE + DATA) == DATA
  return a.tier < b.tier or (a.tier ~= SKIPPED and (is_now_page or (a.payload and not b.payload)))
end
local function improves(a, b) return wants_more(a, b) or is_nearer(a, b) or a.role ~= b.role end

-- Task.merged in values.py. It is here too, as merging in the worker takes a second round trip.
local function merged(old, offer)
  if (old.tier == SKIPPED) ~= (offer.tier == SKIPPED) then return old.tier == SKIPPED and offer or old end
  local new = {}
  for name, value in pairs(is_nearer(offer, old) and offer or old) do new[name] = value end
  if old.tier == SKIPPED then return new end
  new.tier, new.priority = math.min(old.tier, offer.tier), math.min(old.priority, offer.priority)
  new.role, new.trail = bit.bor(old.role, offer.role), offer.revisit and offer.trail or new.trail
  new.payload = old.payload or offer.payload
  new.attempt, new.round, new.repeats, new.revisit = old.attempt, old.round, old.repeats, nil
  return new
end

local function merge(host, offer)
  local entry = entry_of(offer.url)
  local old = entry and entry.task or {tier = SKIPPED}
  local new = entry and merged(old, offer) or offer
  if entry and not (offer.revisit or improves(new, old) or new.priority < old.priority) then return end
  entry = put('tasks', new.url, entry or {host = host, number = count('number', 1), state = 'done'})
  entry.task = new
  if entry.state == 'waiting' then
    enqueue(entry)
  elseif entry.state == 'done' and (offer.revisit or wants_more(new, old)) then
    count('waiting', 1)
    start_over(entry)
  elseif entry.state == 'done' and new.tier ~= SKIPPED and improves(new, old) then
    call('SADD', 'stale', new.url)
  end
end

local function take_back(name)
  for _, url in ipairs(call('ZRANGEBYSCORE', name, '-inf', now, 'LIMIT', 0, 100)) do
    local entry = edit(url)
    if entry.state == 'flying' then land(entry) end
    entry.task.priority = FIRST -- It has had its share of max_pages.
    call('ZREM', name, url)
    enqueue(entry)
  end
end

-- Of some due hosts, the one with the fewest requests in flight. Hosts without work leave `due`.
local function best_host(held)
  local spent, best = given.budget and count('begun', 0) >= given.budget, nil
  repeat
    local dropped = false
    for _, name in ipairs(call('ZRANGEBYSCORE', 'due', '-inf', now, 'LIMIT', 0, 16 + held.count)) do
      local host, head = host_named(name), call('ZRANGE', 'q:' .. name, 0, 0, 'WITHSCORES')
      local parked = head[1] and spent and tonumber(head[2]) > FIRST
      if parked then call('SADD', 'parked', name) end
      if parked or not head[1] or host.flying >= given.host_threads then
        call('ZREM', 'due', name)
        dropped = true
      elseif not held.has[name] and (not best or host.flying < best.flying) then
        best = {name = name, flying = host.flying, head = head[1]}
        if host.flying == 0 then return best end
      end
    end
  until best or not dropped
  return best
end

-- Milliseconds until a claim is worth a try, or -1 if the crawl has nothing more. Then 1 if all
-- that waits is on held hosts.
local function outlook(held)
  if not call('HGET', 'crawl', 'seeded') then return 1000, 0 end
  if count('waiting', 0) == 0 then return -1, 1 end
  local first = tonumber(call('ZRANGE', 'later', 0, 0, 'WITHSCORES')[2])
  local due = call('ZRANGE', 'due', 0, held.count, 'WITHSCORES')
  for index = 1, #due, 2 do
    if not held.has[due[index]] then first = math.min(first or math.huge, tonumber(due[index + 1])) end
  end
  if first then return math.max(first - now, 1), 0 end
  if due[1] or call('ZCARD', 'leases') > 0 then return 1000, 1 end
  assert(call('SCARD', 'parked') > 0, 'tasks wait in no queue')
  return -1, 1
end

local steps = {}

function steps.claim(step)
  for _, url in ipairs(given.is_repeat and call('ZRANGE', 'leases', 0, -1) or {}) do
    if entry_of(url).lease == step.lease then call('ZADD', 'leases', 0, url) end -- Its reply was lost.
  end
  take_back('leases')
  take_back('later')
  local held = {count = #step.held, has = {}}
  for _, name in ipairs(step.held) do held.has[name] = true end
  local best = best_host(held)
  if not best then return {outlook(held)} end
  local host, url = edit_host(best.name), best.head:sub(13)
  local entry = edit(url)
  call('ZREM', 'q:' .. best.name, best.head)
  host.flying, host.start = host.flying + 1, now + (host.interval or given.intervals[best.name] or given.interval)
  call('ZADD', 'due', host.start, best.name)
  entry.state, entry.lease = 'flying', step.lease
  call('ZADD', 'leases', now + given.span, url)
  if entry.task.priority > FIRST then count('begun', 1) end
  local earlier = entry.task.round > 0 and call('HGET', 'results', url) or ''
  return {best_host(held) and 0 or (outlook(held)), 0, cjson.encode(entry.task), earlier}
end

function steps.free_host(step)
  local entry = leased(step)
  if not entry or entry.state ~= 'flying' then return end
  local host = edit_host(entry.host)
  host.interval = step.interval or host.interval
  land(entry, not step.pause and 0 or step.pause > 0 and math.max(host.start, now + step.pause))
end

function steps.offer(step)
  if step.lease and not leased(step) then return end
  for _, offer in ipairs(step.offers) do merge(offer[1], offer[2]) end
end

function steps.settle(step)
  local entry = leased(step)
  if not entry then return end
  local task, back = entry.task, step.back
  entry.lease = nil
  call('ZREM', 'leases', step.url)
  if step.refund then count('begun', -1) unpark() end
  if step.result then call('HSET', 'results', step.url, ARGV[step.result]) end
  if back then
    task.attempt, task.round, task.repeats = back.attempt, back.round, back.repeats
    task.priority, entry.state = math.min(task.priority, back.priority), 'later'
    if step.delay > 0 then call('ZADD', 'later', now + step.delay, step.url) else enqueue(entry) end
  elseif wants_more(task, step.claimed) then
    start_over(entry)
  else
    entry.state = 'done'
    count('waiting', -1)
    count('done', 1)
    if step.failed then count('failed', 1) end
    if improves(task, step.claimed) then call('SADD', 'stale', step.url) end
  end
  steps.offer({offers = step.offers})
end

function steps.improved()
  local url = call('SRANDMEMBER', 'stale')
  return url and {cjson.encode(entry_of(url).task), call('HGET', 'results', url) or ''}
end

function steps.reoffered(step)
  if not improves(entry_of(step.task.url).task, step.task) then call('SREM', 'stale', step.task.url) end
end

function steps.move(step) call('RPUSH', 'moves', step.move) end

function steps.away(step) call('HSET', 'crawl', 'away', step.hosts) end

function steps.size() return count('number', 0) end

function steps.seeded() call('HSET', 'crawl', 'seeded', 1) end

-- The worker and its leases last for `span` more. With 0, it leaves and they return at once.
function steps.renew(step)
  for url, lease in pairs(step.leases) do
    if (entry_of(url) or {}).lease == lease then call('ZADD', 'leases', now + step.span, url) end
  end
  call('HSET', 'crawl', 'last_active', now)
  call('ZADD', 'workers', now + step.span, given.worker)
end

function steps.scan(step)
  local cursor, found = unpack(call('HSCAN', 'tasks', step.cursor, 'COUNT', 500))
  local rows = {cursor}
  for index = 1, #found, 2 do
    local entry = upgraded(cmsgpack.unpack(found[index + 1]))
    rows[#rows + 1] = cjson.encode({entry.number, entry.state == 'done', entry.task})
    rows[#rows + 1] = call('HGET', 'results', found[index]) or ''
  end
  return rows
end

function steps.open(step)
  call('ZREMRANGEBYSCORE', 'workers', '-inf', now)
  local format, active = call('HGET', 'crawl', 'format'), call('ZCARD', 'workers')
  if format and active > 0 and (step.fresh or format == '1') then return {'busy', active} end
  if not format or step.fresh then
    for _, hosts in ipairs({call('ZRANGE', 'due', 0, -1), call('SMEMBERS', 'parked'), call('HKEYS', 'hosts')}) do
      for _, host in ipairs(hosts) do call('UNLINK', 'q:' .. host) end
    end
    for name in ('crawl tasks results hosts due parked later leases stale moves'):gmatch('%S+') do call('UNLINK', name) end
  elseif format and tonumber(format) > tonumber(FORMAT) then
    return {'newer'}
  end
  local mode = 'join'
  if not format or step.fresh then
    mode = 'start'
    call('HSET', 'crawl', 'epoch', given.worker, 'run_time', step.run_time, 'begun', 0)
  elseif call('HGET', 'crawl', 'seeded') and count('waiting', 0) == 0 then
    mode = 'finished'
  elseif active == 0 and now - call('HGET', 'crawl', 'last_active') > given.span then
    call('HSET', 'crawl', 'begun', 0) -- A new run, with max_pages to itself.
  end
  unpark() -- This worker's max_pages may be higher.
  call('HSET', 'crawl', 'format', FORMAT)
  steps.renew({leases = {}, span = given.span})
  return {mode, unpack(call('HMGET', 'crawl', 'epoch', 'run_time', 'seeded', 'away'))}
end

if given.epoch ~= '' and call('HGET', 'crawl', 'epoch') ~= given.epoch then return false end
local answer
for _, step in ipairs(given.steps) do answer = steps[step.name](step) end
for name, records in pairs(changed) do
  for key, record in pairs(records) do call('HSET', name, key, cmsgpack.pack(record)) end
end
local counts = call('HMGET', 'crawl', 'done', 'waiting', 'failed')
return {answer or false, expired, call('SCARD', 'stale'), call('LLEN', 'moves'), counts}
