"""The models from which traffic and scenarios choose on the embedded simulator.

A seeded choice depends on the list that it is made from, so this one is fixed whatever the server offers.
"""

EMBEDDED_CHOICES = frozenset(
    {
        "static.prop.advertisement",
        "static.prop.busstop",
        "static.prop.busstoplb",
        "static.prop.cardoor",
        "static.prop.constructioncone",
        "static.prop.container",
        "static.prop.dirtdebris01",
        "static.prop.dirtdebris02",
        "static.prop.foodcart",
        "static.prop.haybalelb",
        "static.prop.streetbarrier",
        "static.prop.trafficcone01",
        "static.prop.trafficwarning",
        "static.prop.vendingmachine",
        "static.prop.warningaccident",
        "static.prop.warningconstruction",
        "vehicle.audi.tt",
        "vehicle.bh.crossbike",
        "vehicle.carlamotors.carlacola",
        "vehicle.diamondback.century",
        "vehicle.dodge.charger_2020",
        "vehicle.dodge.charger_police_2020",
        "vehicle.ford.ambulance",
        "vehicle.gazelle.omafiets",
        "vehicle.kawasaki.ninja",
        "vehicle.lincoln.mkz_2017",
        "vehicle.lincoln.mkz_2020",
        "vehicle.mercedes.coupe_2020",
        "vehicle.mini.cooper_s_2021",
        "vehicle.nissan.micra",
        "vehicle.nissan.patrol",
        "vehicle.tesla.model3",
        "vehicle.volkswagen.t2",
        *(f"walker.pedestrian.{number:04d}" for number in range(1, 9)),
    }
)
