import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { HOUR } from "../../src/base/clock.ts";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** A throw-away certificate authority. Everything is PEM. An `intermediate` one is signed by a root that nobody knows. */
export async function createAuthority({ intermediate = false } = {}) {
  const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const validity = { notBefore: new Date(Date.now() - HOUR), notAfter: new Date(Date.now() + 240 * HOUR) };
  const keys = await newKeys();
  const authority = await x509.X509CertificateGenerator.create({
    subject: "CN=sandbox",
    issuer: intermediate ? "CN=root" : "CN=sandbox",
    publicKey: keys.publicKey,
    signingKey: (intermediate ? await newKeys() : keys).privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
    ...validity,
  });

  const issue = async (subject: x509.JsonName, extensions: x509.Extension[]) => {
    const { publicKey, privateKey } = await newKeys();
    const signer = { issuer: authority.subject, signingKey: keys.privateKey, signingAlgorithm: ALGORITHM };
    const cert = await x509.X509CertificateGenerator.create({ subject, publicKey, extensions, ...signer, ...validity });
    const key = KeyObject.from(privateKey).export({ type: "sec1", format: "pem" }).toString();
    return { cert: cert.toString("pem"), key };
  };
  const loopback = new x509.SubjectAlternativeNameExtension([
    { type: "ip", value: "127.0.0.1" },
    { type: "dns", value: "localhost" },
  ]);
  const usage = (purpose: x509.ExtendedKeyUsage) => new x509.ExtendedKeyUsageExtension([purpose]);

  return {
    ca: authority.toString("pem"),
    server: () => issue([{ CN: ["kube-apiserver"] }], [loopback, usage(x509.ExtendedKeyUsage.serverAuth)]),
    client: (name: string, groups: string[]) =>
      issue([...groups.map((group) => ({ O: [group] })), { CN: [name] }], [usage(x509.ExtendedKeyUsage.clientAuth)]),
  };
}

export type Authority = Awaited<ReturnType<typeof createAuthority>>;
