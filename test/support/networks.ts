// Shell commands that join network namespaces into one network, 192.0.2.0/24. They need root.

/** For the namespace that becomes host 1. */
export const MAKE_SWITCH =
  "ip link add switch type bridge; ip address add 192.0.2.1/24 dev switch; ip link set switch up";

/** For that namespace too: joins the one of process `pid` as host `host`, through the switch's `port`. */
export const plugIn = (port: string, pid: number, host: number) =>
  `ip link add ${port} type veth peer name cable address 02:00:00:00:00:0${host} netns ${pid}
  ip link set ${port} master switch up
  nsenter --net --target ${pid} sh -ec 'ip address add 192.0.2.${host}/24 dev cable; ip link set cable up'`;
