# Every parameter, at its default. Each node takes those that it declares.
/**:
  ros__parameters:
    # What backs depth and 3D detection; simulator is privileged
    tools: "models"
    # A Depth Anything hub name or folder
    depth_model: "depth-anything/Depth-Anything-V2-Small-hf"
    # A detector's hub name or folder, or a DetAny3D server's URL
    detector: "google/owlvit-base-patch32"
    # Where models run: auto, cpu, mps, cuda or cuda:N
    device: "auto"
    # Blank every image that the model or a tool gets
    blank_images: false
    # Wall-clock wait for a tool
    tool_timeout_s: 60.0
    # Who decides: vlm, expert, line-of-sight, blind, wayward, a plug-in, module:Class or grpc://HOST:PORT
    policy: "vlm"
    # KEY=VALUE for the policy's constructor. Once for each, or one JSON object
    policy_arg: ""
    # The kind of plan that a VLM, a built-in policy or a node of yours gives
    output: "meta-actions"
    # The ego and its sensors: objects.json, or a Leaderboard sensor list. Six cameras
    rig: ""
    # bundled, a hub name, a folder, a server's URL, or PLUGIN:NAME
    model: "auto"
    # A LoRA adapter's hub name or folder
    adapter: ""
    # The model to ask a server for, if it has several
    served_model: ""
    # How the model thinks
    mode: "adaptive"
    # DriveAgent-R1's tags and views
    dialect: "paper"
    # A Jinja template in place of the dialect's own
    prompt: ""
    # Plug-in tools to offer, separated by commas
    extra_tools: ""
    # Seeds traffic, scenarios and sampling
    seed: 0
    # For sampling; 0 takes the likeliest token. The adapter's own, or 0.7
    temperature: ""
    # Of a local model's weights
    precision: "auto"
    # In each section of an answer under a grammar: 1 on a CPU, else 3
    max_sentences: ""
    # Tool calls allowed in one decision
    max_tool_calls: 3
    # The longest that one request to a server may take
    model_timeout_s: 300.0
    # Repeats of a failed request to a server
    model_retries: 2
    # In one turn, thinking included: 8192, or what the context leaves
    max_tokens: ""
    # A JSON object that is merged into each request to a server
    request_fields: ""
    # How a server is held to the answer's form; auto takes the first that it honours
    server_grammar: "auto"
    # The unit of the model's RoI boxes; auto goes by the model's type or name
    roi_boxes: "auto"
    # A shared memory's folder, to recall experience from
    memory: ""
    # The views searched for road users, for messages and memory
    watch: "front,front_left,front_right"
    # A route file, or a folder of them; a bundled route if left out
    route_file: ""
    # Route ids and ranges, such as 1,4-7; all if left out
    routes: ""
    # Leaderboard 1.0's scenario file, for 1.0 routes
    scenarios: ""
    # The town, in place of the route file's own
    town: ""
    # HOST:PORT of a CARLA server, or a list, one a worker; the embedded one if left out
    carla: ""
    # Starts and restarts that server; {host}, {port} and {worker} are filled in
    carla_command: ""
    # A folder of .xodr or .xodr.gz towns, which win over installed ones
    maps: ""
    # The rule set; the route file's own if left out
    rules: ""
    # What thinking costs: wait, measured, realtime or a number of seconds
    latency: "wait"
    # Simulated seconds between decisions
    decide_every: 0.5
    # End each route after this many decisions
    max_decisions: ""
    # End a route after this many simulated seconds of no progress
    stop_stuck: ""
    # Simulated time after which an OpenSCENARIO or XML scenario is judged
    scenario_timeout_s: 200.0
    # Drives of each route, each with the next seed
    repetitions: 1
    # Surround the ego with background traffic
    traffic: true
    # NAME=LEVEL of a sensor fault, such as blur=0.5, from 0 to 1. Once for each
    perturb: ""
    # Simulated seconds between images for other subscribers
    viewer_every: 0.5
    # Save the cameras' views at each decision, whatever the policy
    pictures: false
    # Save the views and the expert's plans, for `driveagent dataset`
    lessons: false
    # Render all cameras but the front one at 640 x 360, to collect lessons faster
    small_views: false
    # Save a video of each route
    video: false
    # Record an MCAP bag in the run folder
    bag: false
    # Serve the report on this machine while the car drives
    live: false
    # What drives: the agent, or a node of yours that publishes plans or controls
    driver: "agent"
    # Brake when your node has been silent this long; the world waits for it if left out
    command_timeout_s: ""
    # Attempts at a route before it is a simulator fault
    tries: 3
    # Wall-clock time that a tick may take, policy aside
    hang_timeout_s: 10.0
    # Wall-clock time that a policy may take over one decision
    policy_timeout_s: 600.0
    # Wall-clock time that a server may take to start or to load a town
    start_timeout_s: 600.0
    # Routes driven at once, on Ray; one for each server if left out
    workers: ""
    # HOST:PORT of a Ray cluster to join, or auto
    ray: ""
    # CPUs that a worker reserves on a Ray cluster
    worker_cpus: 2
    # GPUs, or a part of one, that a worker reserves
    worker_gpus: 0.0
    # The run folder, new or to go on with; a new one under runs/ if left out
    out: ""
    # The rig's cameras that you have, separated by commas; the others are black
    views: ""
    # How far apart the stamps of one set of images may be
    sync_s: 0.1
    # What the prompt says until the topic does
    navigation: "follow the road"
    # The speed limit that the prompt states
    speed_limit_kmh: 50.0
    # The car's TF frame, in which markers are drawn
    frame: "hero"
    # A run folder, a bag folder or an .mcap file
    recording: ""
    # Recorded seconds played in each second
    rate: 1.0
    # Start again at the end
    loop: false
    # Leave out what the recorded driver thought and did
    sensors_only: false
    # Start once this topic has a subscriber
    wait_for: ""
    # Stay up at the end, for late subscribers to latched topics
    stay: false
    # A team's episodes, each with the next seed
    seeds: 10
    # Let a team's egos talk
    messages: false
    # The chance that a message is lost. Implies messages
    loss: 0.0
    # Only read the memory, as an evaluation must
    frozen: false
    # A new memory's sentence embedder
    embedder: "sentence-transformers/all-MiniLM-L6-v2"
    # A team's suite: a bundled one's name, or a file
    suite: "hidden-pedestrian"
    # The ego that a node serves, as its topics name it
    ego: "hero"
    # The size limit of a team's messages; 0 if the ego has none
    radio_bytes: 0
